"""Squared error: fits the mean.

lgb.train({"objective": squared_objective}, lgb.Dataset(X, y))
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def squared_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    grad = preds - dataset.get_label()
    hess = np.ones_like(grad)
    weight = dataset.get_weight()  # None when there are none; no engine applies them for you
    return (grad, hess) if weight is None else (weight * grad, weight * hess)
