"""Softmax cross-entropy for labels 0 to K - 1: fits each class's log-probability, up to a shift.

xgb.train({"num_class": K}, xgb.DMatrix(X, y), obj=softmax_objective)

Predict with output_margin=True to get the (n, K) scores.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)  # so that exp cannot overflow
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def softmax_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return -log_softmax(y_pred)[np.arange(len(y_true)), y_true.astype(int)]


def softmax_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    p = np.exp(log_softmax(preds.astype(np.float64)))
    is_label = dtrain.get_label()[:, None] == np.arange(p.shape[1])
    grad = p - is_label
    # All classes step at once. Twice the diagonal bounds the full Hessian, so they cannot overshoot.
    hess = np.maximum(2 * p * (1 - p), 1e-16)
    weight = dtrain.get_weight()[:, None]
    return (weight * grad, weight * hess) if weight.size else (grad, hess)
