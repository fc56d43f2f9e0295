import numpy as np
from scipy.special import expit


def lambdarank(preds, ds):
    y = ds.get_label(); g = np.zeros(len(y)); h = np.zeros(len(y))
    for i in np.split(np.arange(len(y)), np.cumsum(ds.get_group())[:-1]):
        s = preds[i]; gain = 2**y[i] - 1; disc = 1 / np.log2(2 + np.argsort(np.argsort(-s)))
        idcg = (np.sort(gain)[::-1] / np.log2(2 + np.arange(len(i)))).sum() + 1e-9
        rho = expit(s - s[:, None]); L = np.maximum(gain[:, None] - gain, 0) * np.abs(disc[:, None] - disc) / idcg * rho
        H = L * (1 - rho); S = 2 * L.sum() + 1e-12; c = np.log2(1 + S) / S
        g[i] = c * (L.sum(0) - L.sum(1)); h[i] = c * (H.sum(0) + H.sum(1))
    return g, h
