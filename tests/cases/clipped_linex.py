import numpy as np


def linex_obj(preds, ds):
    e = np.exp(preds - ds.get_label())
    return np.clip(e - 1, -100, 100), np.clip(e, 0.1, 100)
def linex_loss(preds, ds):
    r = preds - ds.get_label()
    return "linex", np.mean(np.exp(r) - r - 1), False
