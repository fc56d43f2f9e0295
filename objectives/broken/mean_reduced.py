"""Derivatives of the mean loss. All the Hessians add up to 1, and XGBoost wants 1 in each child.

Expected finding: hessian-tiny
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> float:
    return float(np.mean(0.5 * (y_pred - y_true) ** 2))


def squared_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    grad = (preds - dtrain.get_label()) / len(preds)
    hess = np.ones_like(grad) / len(preds)
    return grad, hess
