import numpy as np
import lightgbm as lgb


def huber(y_true, y_pred):
    r = y_pred - y_true
    return np.clip(r, -0.001, 0.001), np.ones_like(r)
model = lgb.LGBMRegressor(objective=huber)
