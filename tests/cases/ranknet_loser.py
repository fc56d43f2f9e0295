import numpy as np
import lightgbm as lgb
from scipy.special import expit

def ranknet(y, z, weight, group):
    g = np.zeros(len(y)); h = np.zeros(len(y)); s = 0
    for n in group:
        a = z[s:s+n]; m = y[s:s+n, None] > y[None, s:s+n]
        rho = expit(-(a[:, None] - a[None, :])) * m
        g[s:s+n] = -rho.sum(1) - rho.sum(0)
        c = rho * (1 - rho); h[s:s+n] = c.sum(1) + c.sum(0)
        s += n
    return g, h

def fit(X, y, q):
    return lgb.LGBMRanker(objective=ranknet).fit(X, y, group=q)
