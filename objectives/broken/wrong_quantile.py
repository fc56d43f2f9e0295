"""ALPHA and 1 - ALPHA have changed sides. It trains well, to the 0.2 quantile instead of the 0.8.

Expected finding: gradient-mismatch
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

ALPHA = 0.8


def quantile_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    shortfall = y_true - y_pred
    return np.maximum(ALPHA * shortfall, (ALPHA - 1) * shortfall)


def quantile_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    grad = np.where(preds < dataset.get_label(), ALPHA - 1, ALPHA)
    hess = np.ones_like(grad)
    return grad, hess
