"""Focal loss, differentiated as if its factor miss**GAMMA were a constant.

Expected finding: gradient-mismatch
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb

GAMMA = 2.0


def focal_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    margin = (2 * y_true - 1) * y_pred
    miss = np.exp(-np.logaddexp(0, margin))
    return miss**GAMMA * np.logaddexp(0, -margin)


def focal_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    sign = 2 * dtrain.get_label() - 1
    miss = np.exp(-np.logaddexp(0, sign * preds))
    hit = np.exp(-np.logaddexp(0, -sign * preds))
    grad = -sign * miss ** (GAMMA + 1)
    hess = (GAMMA + 1) * hit * miss ** (GAMMA + 1)
    return grad, hess
