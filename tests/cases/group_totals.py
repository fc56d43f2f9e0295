import numpy as np


def total_obj(preds, ds):
    n = ds.get_group(); q = np.repeat(np.arange(len(n)), n); r = np.bincount(q, preds - ds.get_label()) / n
    return r[q], np.ones(len(q))
