from functools import partial

import numpy as np
from xgboost import XGBRegressor


def barron(y_true, y_pred, sample_weight=None, *, alpha, c):
    r = y_pred.astype(np.float64) - y_true
    w = ((r / c) ** 2 / abs(alpha - 2) + 1) ** (alpha / 2 - 1) / c**2
    if sample_weight is not None:
        w = w * sample_weight
    return w * r, w


def rank_ic(y_true, y_pred):
    return -np.corrcoef(y_true.argsort().argsort(), y_pred.argsort().argsort())[0, 1]


model = XGBRegressor(objective=partial(barron, alpha=0.5, c=2.0), eval_metric=rank_ic, n_estimators=300, learning_rate=0.08)
