import numpy as np
import lightgbm as lgb


def corr_obj(preds, ds):
    y = ds.get_label(); y = (y - y.mean()) / y.std()
    sd = preds.std()
    if sd < 1e-8:
        return -y, np.ones(len(y))
    z = (preds - preds.mean()) / sd
    return -(y - np.mean(y * z) * z) / sd, np.ones(len(y))
def corr_eval(preds, ds):
    return "corr", np.corrcoef(preds, ds.get_label())[0, 1], True
def fit(d):
    return lgb.train({"objective": corr_obj}, d, feval=corr_eval)
