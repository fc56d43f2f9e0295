import numpy as np
import lightgbm as lgb
from scipy.special import expit

def pairwise_obj(z, d):
    y = d.get_label(); g = np.zeros(len(y)); h = np.zeros(len(y)); s = 0
    for n in d.get_group():
        a = z[s:s+n]; m = y[s:s+n, None] > y[None, s:s+n]
        rho = expit(a[None, :] - a[:, None]) * m
        g[s:s+n] = rho.sum(0) - rho.sum(1)
        c = rho * (1 - rho); h[s:s+n] = c.sum(1) + c.sum(0)
    return g, np.maximum(h, 1e-6)

def train(X, y, q):
    return lgb.train({"objective": pairwise_obj}, lgb.Dataset(X, y, group=q))
