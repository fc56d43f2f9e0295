import numpy as np
import xgboost as xgb


def sle(preds, dtrain):
    p = np.maximum(preds, 0)
    return (np.log1p(p) - np.log1p(dtrain.get_label())) / (p + 1), 1 / (p + 1)**2
def rmsle(preds, dtrain):
    return "rmsle", float(np.sqrt(np.mean((np.log1p(np.maximum(preds, 0)) - np.log1p(dtrain.get_label()))**2)))
def fit(d):
    return xgb.train({}, d, 100, obj=sle, custom_metric=rmsle)
