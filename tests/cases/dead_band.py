import numpy as np


TOL = 10.0
def tolerance_obj(preds, ds):
    r = preds - ds.get_label(); e = np.maximum(np.abs(r) - TOL, 0)
    return 2 * e * np.sign(r), np.full(len(r), 2.0)
def tolerance_loss(preds, ds):
    return "tol", np.mean(np.maximum(np.abs(preds - ds.get_label()) - TOL, 0)**2), False
