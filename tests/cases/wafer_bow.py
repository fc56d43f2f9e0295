import numpy as np
import xgboost as xgb


def weighted(fn):
    def wrapper(y_true, y_pred, sample_weight=None):
        g, h = fn(y_true, y_pred)
        if sample_weight is None:
            return g, h
        return g * sample_weight, h * sample_weight

    return wrapper


@weighted
def logcosh(y_true, y_pred):
    t = np.tanh(y_pred.astype(np.float32) - y_true.astype(np.float32))
    return t, np.float32(1.0) - t * t + np.float32(0.05)


def logcosh_error(y_true, y_pred, sample_weight=None):
    r = y_pred - y_true
    return float(np.average(np.logaddexp(r, -r) - np.log(2.0), weights=sample_weight))


def build():
    return xgb.XGBRegressor(objective=logcosh, eval_metric=logcosh_error, learning_rate=0.1, n_estimators=250)
