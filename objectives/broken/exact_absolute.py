"""Absolute error with its exact Hessian, 0. No child reaches min_child_weight, so no tree splits.

Expected finding: hessian-zero
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def absolute_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return np.abs(y_pred - y_true)


def absolute_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    grad = np.sign(preds - dtrain.get_label())
    hess = np.zeros_like(grad)
    return grad, hess
