"""Poisson loss for counts: fits the log of the mean, so predict with np.exp(score).

xgb.train({"base_score": np.log(y.mean())}, xgb.DMatrix(X, y), obj=poisson_objective)

Keep that start: from far below the labels, the first step overshoots.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def poisson_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return np.exp(y_pred) - y_true * y_pred


def poisson_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    mean = np.exp(preds)
    grad = mean - dtrain.get_label()
    hess = mean
    weight = dtrain.get_weight()
    return (weight * grad, weight * hess) if weight.size else (grad, hess)
