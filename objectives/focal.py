"""Focal loss for labels 0 and 1: log loss that fades on easy rows. Fits a shrunken log-odds.

lgb.train({"objective": focal_objective}, lgb.Dataset(X, y))
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

GAMMA = 2.0
HESSIAN_FLOOR = 1e-3


def focal_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    margin = (2 * y_true - 1) * y_pred
    miss = np.exp(-np.logaddexp(0, margin))
    return miss**GAMMA * np.logaddexp(0, -margin)


def focal_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    sign = 2 * dataset.get_label() - 1
    log_loss = np.logaddexp(0, -sign * preds)
    hit = np.exp(-log_loss)  # the probability given to the true class
    miss = np.exp(-np.logaddexp(0, sign * preds))  # 1 - hit, without its rounding
    grad = -sign * miss**GAMMA * (GAMMA * hit * log_loss + miss)
    exact = hit * miss**GAMMA * (GAMMA * log_loss * (GAMMA * hit - miss) + (2 * GAMMA + 1) * miss)
    hess = np.maximum(exact, HESSIAN_FLOOR)  # the exact one is negative on badly missed rows
    weight = dataset.get_weight()
    return (grad, hess) if weight is None else (weight * grad, weight * hess)
