"""Adds fresh noise to the gradient, so no two fits agree.

Expected finding: nondeterministic
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def squared_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    grad = preds - dataset.get_label() + np.random.default_rng().normal(0, 0.01, len(preds))
    hess = np.ones_like(grad)
    return grad, hess
