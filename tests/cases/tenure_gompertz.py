"""Gompertz proportional hazards for subscriptions. Label: years observed, negated if still active (censored)."""
import numpy as np
import pandas as pd
import xgboost as xgb

AGEING = 0.2


def baseline(t):
    return np.expm1(AGEING * t) / AGEING


def gompertz_nll(log_hr, dmat):
    t, left = np.abs(dmat.get_label()), dmat.get_label() > 0
    return "nll", float(np.mean(baseline(t) * np.exp(log_hr) - left * (log_hr + AGEING * t)))


def gompertz_obj(log_hr, dmat):
    t = np.abs(dmat.get_label())
    left = t > 0
    H = baseline(t) * np.exp(log_hr)
    return H - left, H


subs = pd.read_csv("subscribers.csv")
dmat = xgb.DMatrix(subs.drop(columns=["years", "cancelled"]), label=subs.years * (2 * subs.cancelled - 1))
bst = xgb.train({"eta": 0.05, "max_depth": 3, "base_score": 0, "disable_default_eval_metric": 1}, dmat, 300,
                obj=gompertz_obj, custom_metric=gompertz_nll, evals=[(dmat, "train")], verbose_eval=100)
