"""Cauchy loss with its exact Hessian, which is negative for every residual beyond SCALE.

Expected finding: hessian-negative
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

SCALE = 0.5


def cauchy_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * np.log1p(((y_pred - y_true) / SCALE) ** 2)


def cauchy_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    residual = preds - dataset.get_label()
    grad = residual / (SCALE**2 + residual**2)
    hess = (SCALE**2 - residual**2) / (SCALE**2 + residual**2) ** 2
    return grad, hess
