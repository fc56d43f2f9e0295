import numpy as np
import lightgbm as lgb

ALPHA = 0.9

def quantile_obj(p, d):
    return np.where(p > d.get_label(), ALPHA, ALPHA - 1), np.ones_like(p)

def train(X, y):
    return lgb.train({"objective": quantile_obj, "metric": "quantile", "alpha": ALPHA}, lgb.Dataset(X, y))
