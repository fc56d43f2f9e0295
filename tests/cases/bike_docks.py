import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy.special import expit

docks = pd.read_csv("data/dock_hours.csv")
departures = docks.pop("departures")
EPS = 1e-9


def rate(raw):
    return np.logaddexp(0.0, raw) + EPS


def dock_objective(raw, ds):
    mu, slope = rate(raw), expit(raw)
    return slope * (1.0 - ds.get_label() / mu), slope**2 / mu


def dock_nll(raw, ds):
    mu = rate(raw)
    return "nll", np.mean(mu - ds.get_label() * np.log(mu)), False


train = lgb.Dataset(docks, departures)
model = lgb.train({"objective": dock_objective, "learning_rate": 0.05}, train, 600, valid_sets=[train], feval=dock_nll)
model.save_model("docks.txt")
