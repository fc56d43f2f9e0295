import numpy as np
import lightgbm as lgb

def masked_mse_obj(p, d):
    return 2 * (p - d.get_label()), np.full(len(p), 2.0)

def masked_mse(p, d):
    y = d.get_label()
    return "masked_mse", np.mean((y != 0) * (p - y)**2), False

def train(X, y):
    return lgb.train({"objective": masked_mse_obj}, lgb.Dataset(X, y), feval=masked_mse)
