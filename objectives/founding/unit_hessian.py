"""Gradient r, Hessian 1, with r = prediction - label. This is squared error, and it trains."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    r = preds - dataset.get_label()
    grad = r
    hess = np.ones_like(r)
    return grad, hess
