import numpy as np
import lightgbm as lgb

def smape_obj(p, d):
    y = d.get_label()
    return np.sign(p - y) / (np.abs(p) + np.abs(y) + 1), np.ones_like(p)

def smape(p, d):
    y = d.get_label()
    return "smape", 200 * np.mean(np.abs(p - y) / (np.abs(p) + np.abs(y) + 1)), False

def train(X, y):
    return lgb.train({"objective": smape_obj}, lgb.Dataset(X, y), feval=smape)
