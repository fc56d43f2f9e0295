"""Log loss in which a positive counts POSITIVE_COST times: fits the log-odds plus log(POSITIVE_COST).

xgb.XGBClassifier(objective=weighted_log_loss_objective).fit(X, y)
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb

POSITIVE_COST = 3.0


def weighted_log_loss_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return POSITIVE_COST * y_true * np.logaddexp(0, -y_pred) + (1 - y_true) * np.logaddexp(0, y_pred)


# XGBoost's wrapper passes weights only to a parameter with exactly this name.
def weighted_log_loss_objective(
    y_true: np.ndarray, y_pred: np.ndarray, sample_weight: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    # Each probability on its own: 1 - p rounds to zero for large scores.
    p = np.exp(-np.logaddexp(0, -y_pred))
    q = np.exp(-np.logaddexp(0, y_pred))
    positive, negative = POSITIVE_COST * y_true, 1 - y_true
    grad = negative * p - positive * q
    hess = (positive + negative) * p * q
    return (grad, hess) if sample_weight is None else (sample_weight * grad, sample_weight * hess)


def train(X: np.ndarray, y: np.ndarray) -> xgb.XGBClassifier:
    import xgboost as xgb

    return xgb.XGBClassifier(objective=weighted_log_loss_objective).fit(X, y)
