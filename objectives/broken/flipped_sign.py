"""The residual is label - prediction, so every step goes uphill.

Expected finding: gradient-sign
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return (y_true - y_pred) ** 2


def squared_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    grad = 2 * (dataset.get_label() - preds)
    hess = np.full_like(grad, 2.0)
    return grad, hess
