import numpy as np
import xgboost as xgb


def poisson_obj(preds, dtrain):
    mu = np.exp(preds)
    return mu - dtrain.get_label(), mu
def poisson_eval(preds, dtrain):
    return "rmse", float(np.sqrt(np.mean((np.exp(preds) - dtrain.get_label())**2)))
def fit(d):
    return xgb.train({}, d, 100, obj=poisson_obj, custom_metric=poisson_eval)
