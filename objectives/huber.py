"""Huber loss: fits the mean, but a residual beyond DELTA pulls no harder than DELTA.

lgb.LGBMRegressor(objective=huber_objective).fit(X, y)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

# Not a parameter with a default: LightGBM's wrapper fills parameters by position.
DELTA = 1.0


def huber_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    distance = np.abs(y_pred - y_true)
    return np.where(distance <= DELTA, 0.5 * distance**2, DELTA * (distance - 0.5 * DELTA))


def huber_objective(
    y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    residual = y_pred - y_true
    grad = np.clip(residual, -DELTA, DELTA)
    # The exact Hessian is 0 beyond DELTA. Gradient / residual is exact inside and positive outside.
    hess = DELTA / np.maximum(np.abs(residual), DELTA)
    return (grad, hess) if weight is None else (weight * grad, weight * hess)


def train(X: np.ndarray, y: np.ndarray) -> lgb.LGBMRegressor:
    import lightgbm as lgb

    return lgb.LGBMRegressor(objective=huber_objective).fit(X, y)
