import numpy as np


def balanced_poisson(preds, ds):
    y = ds.get_label(); mu = np.exp(preds)
    return mu - y + 0.5 * (mu.mean() - y.mean()) * mu, mu
