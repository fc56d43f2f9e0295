import numpy as np
import lightgbm as lgb

def make_huber(delta=1.0):
    def obj(y, p):
        return np.clip(p - y, -delta, delta), np.ones_like(p)
    return obj
model = lgb.LGBMRegressor(objective=make_huber)
