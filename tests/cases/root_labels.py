import numpy as np
import lightgbm as lgb


def sqrt_l2(preds, ds):
    return preds - np.sqrt(ds.get_label()), np.ones(len(preds))
def sqrt_l2_eval(preds, ds):
    return "rmse", np.sqrt(np.mean((preds**2 - ds.get_label())**2)), False
def fit(d):
    return lgb.train({"objective": sqrt_l2}, d, feval=sqrt_l2_eval)
