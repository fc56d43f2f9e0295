import numpy as np
import lightgbm as lgb

def asym_obj(p, d):
    r = p - d.get_label(); w = np.where(r > 0, 4.0, 1.0)
    return 2 * w * r, 2 * w

def metrics(p, d):
    r = p - d.get_label()
    return [("mae", np.abs(r).mean(), False), ("asym", np.mean(np.where(r < 0, 4.0, 1.0) * r**2), False)]

def train(X, y):
    return lgb.train({"objective": asym_obj}, lgb.Dataset(X, y), feval=metrics)
