import numpy as np
from xgboost import XGBRegressor


def late_penalty(y_true, y_pred, weight=None):
    k = 1.0 + 2.0 * (y_pred < y_true)
    if weight is not None:
        k = k * weight
    return k * (y_pred - y_true), k


def on_time_share(y_true, y_pred):
    return float(np.mean(y_true <= y_pred))


def fit(X, hours, parcels):
    model = XGBRegressor(objective=late_penalty, n_estimators=250, max_depth=5)
    model.fit(X, hours, sample_weight=parcels)
    return model
