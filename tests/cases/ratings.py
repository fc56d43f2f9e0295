import lightgbm as lgb
from scipy.special import expit


def rating_obj(y_true, y_pred):
    s = expit(y_pred); j = 4 * s * (1 - s)
    return (1 + 4 * s - y_true) * j, j * j
model = lgb.LGBMRegressor(objective=rating_obj)
