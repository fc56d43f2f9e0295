import numpy as np
import lightgbm as lgb
from scipy.special import expit


def ziln(preds, ds):
    y = ds.get_label(); pos = (y > 0).astype(float)
    p = expit(preds[:, 0]); v = np.exp(2 * preds[:, 2]); r = preds[:, 1] - np.log(np.where(y > 0, y, 1))
    return np.c_[p - pos, pos * r / v, pos * (1 - r * r / v)], np.c_[p * (1 - p), pos / v + 1e-6, 2 * pos + 1e-6]
def fit(d):
    return lgb.train({"objective": ziln, "num_class": 3}, d)
