"""Pinball loss: fits the ALPHA quantile.

lgb.train({"objective": quantile_objective}, lgb.Dataset(X, y, init_score=np.full(len(y), start)))

Take start = np.quantile(y, ALPHA), and add it to predictions. A round moves a score by at most the
learning rate, so scale the labels to a spread of about 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

ALPHA = 0.75


def quantile_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    shortfall = y_true - y_pred
    return np.maximum(ALPHA * shortfall, (ALPHA - 1) * shortfall)


def quantile_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    grad = np.where(preds < dataset.get_label(), -ALPHA, 1 - ALPHA)
    # The exact Hessian is 0, and LightGBM never splits on that. A constant gives a gradient step.
    hess = np.ones_like(grad)
    weight = dataset.get_weight()
    return (grad, hess) if weight is None else (weight * grad, weight * hess)
