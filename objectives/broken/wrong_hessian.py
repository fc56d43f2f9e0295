"""Log loss with p * (1 + p) where p * (1 - p) belongs.

Expected finding: hessian-mismatch
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def logistic_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, y_pred) - y_true * y_pred


def logistic_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    p = np.exp(-np.logaddexp(0, -preds))
    grad = p - dataset.get_label()
    hess = p * (1 + p)
    return grad, hess
