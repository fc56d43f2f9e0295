import numpy as np
import lightgbm as lgb
from scipy.special import softmax

def obj(z, d):
    y = d.get_label(); p = softmax(z, axis=1); g = np.zeros_like(p); h = np.ones_like(p)
    for k in range(z.shape[1] - 1):
        g[:, k] = p[:, k] - (y == k); h[:, k] = 2 * p[:, k] * (1 - p[:, k])
    return g, h

def train(X, y):
    return lgb.train({"objective": obj, "num_class": 4}, lgb.Dataset(X, y))
