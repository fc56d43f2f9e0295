"""Geometric survival model. Label: whole years observed (1 or more), negated when censored."""
import lightgbm as lgb
import numpy as np
from scipy.special import expit


def discrete_hazard(logit, data):
    label = data.get_label()
    failed = (label > 0).astype(float)
    survived = np.abs(label) - 1
    h = expit(logit)
    return survived * h - failed * (1 - h), (survived + failed) * h * (1 - h)


def discrete_hazard_nll(logit, data):
    label = data.get_label()
    failed = (label > 0).astype(float)
    survived = np.abs(label) - failed
    return "nll", np.mean(survived * np.logaddexp(0, logit) + failed * np.logaddexp(0, -logit)), False


def fit(X, years, failed):
    data = lgb.Dataset(X, np.where(failed, years, -years))
    return lgb.train({"objective": discrete_hazard}, data, 200, valid_sets=[data], feval=discrete_hazard_nll)
