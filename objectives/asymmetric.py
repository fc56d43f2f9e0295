"""Squared error that costs UNDER_COST times more below the label: fits an upper expectile.

lgb.LGBMRegressor(objective=asymmetric_objective).fit(X, y)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

# Not a parameter with a default: LightGBM's wrapper fills parameters by position.
UNDER_COST = 4.0


def asymmetric_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    residual = y_pred - y_true
    return np.where(residual < 0, UNDER_COST, 1.0) * residual**2


def asymmetric_objective(
    y_true: np.ndarray, y_pred: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    residual = y_pred - y_true
    cost = np.where(residual < 0, UNDER_COST, 1.0)
    grad = 2 * cost * residual
    hess = 2 * cost
    return (grad, hess) if weight is None else (weight * grad, weight * hess)


def train(X: np.ndarray, y: np.ndarray) -> lgb.LGBMRegressor:
    import lightgbm as lgb

    return lgb.LGBMRegressor(objective=asymmetric_objective).fit(X, y)
