import numpy as np
from lightgbm import LGBMRanker
from scipy.special import log_softmax, softmax


def split(group):
    return np.split(np.arange(int(np.sum(group))), np.cumsum(group)[:-1].astype(int))


def listwise_ce(y_true, y_pred, weight, group):
    grad, hess = np.empty(len(y_pred)), np.empty(len(y_pred))
    for rows in split(group):
        gain, p = 2.0 ** y_true[rows] - 1, softmax(y_pred[rows])
        grad[rows] = p - gain
        hess[rows] = gain.sum() * p * (1 - p)
    return grad, hess


def listwise_ce_loss(y_true, y_pred, weight, group):
    total = sum(-(2.0 ** y_true[rows] - 1) @ log_softmax(y_pred[rows]) for rows in split(group))
    return "listwise_ce", total / len(group), False


def fit(X, grade, sizes):
    ranker = LGBMRanker(objective=listwise_ce, n_estimators=150, learning_rate=0.05)
    return ranker.fit(X, grade, group=sizes, eval_set=[(X, grade)], eval_group=[sizes], eval_metric=listwise_ce_loss)
