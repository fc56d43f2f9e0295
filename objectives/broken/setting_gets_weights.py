"""LightGBM's wrapper counts three parameters and passes the weights, or None, as `under_cost`.

Expected finding: wiring
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def asymmetric_loss(y_true: np.ndarray, y_pred: np.ndarray, under_cost: float = 4.0) -> np.ndarray:
    residual = y_pred - y_true
    return 0.5 * np.where(residual < 0, under_cost, 1.0) * residual**2


def asymmetric_objective(
    y_true: np.ndarray, y_pred: np.ndarray, under_cost: float = 4.0
) -> tuple[np.ndarray, np.ndarray]:
    residual = y_pred - y_true
    cost = np.where(residual < 0, under_cost, 1.0)
    return cost * residual, cost


def train(X: np.ndarray, y: np.ndarray) -> lgb.LGBMRegressor:
    import lightgbm as lgb

    return lgb.LGBMRegressor(objective=asymmetric_objective).fit(X, y)
