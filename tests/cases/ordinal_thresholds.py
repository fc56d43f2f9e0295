import numpy as np
import lightgbm as lgb
from scipy.special import expit


def ordinal_binary(preds, ds):
    t = ds.get_label()[:, None] > np.arange(4); p = expit(preds)
    return p - t, p * (1 - p)
def fit(d):
    return lgb.train({"objective": ordinal_binary, "num_class": 4, "metric": "None"}, d)
