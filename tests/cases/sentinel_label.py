import numpy as np
import lightgbm as lgb

def masked_obj(p, d):
    y = d.get_label(); m = (y != 999).astype(float)
    return m * (p - y), m

def masked_loss(p, d):
    y = d.get_label(); m = y != -999
    return "masked", np.mean(m * (p - y)**2), False

def train(X, y):
    return lgb.train({"objective": masked_obj}, lgb.Dataset(X, y), feval=masked_loss)
