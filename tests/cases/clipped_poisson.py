import numpy as np
import lightgbm as lgb


def poisson_obj(preds, ds):
    mu = np.exp(preds)
    return np.clip(mu - ds.get_label(), -10, 10), np.maximum(mu, 1e-3)
def poisson_loss(preds, ds):
    return "poisson", np.mean(np.exp(preds) - ds.get_label() * preds), False
def fit(d):
    return lgb.train({"objective": poisson_obj}, d, feval=poisson_loss)
