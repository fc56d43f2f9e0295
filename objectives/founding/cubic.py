"""Gradient 3r * abs(r), Hessian 6 * abs(r), with r = prediction - label. This is abs(r)**3, and it trains."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return np.abs(y_pred - y_true) ** 3


def objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    r = preds - dataset.get_label()
    grad = 3 * r * np.abs(r)
    hess = 6 * np.abs(r)
    return grad, hess
