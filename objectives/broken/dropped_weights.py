"""The Dataset has weights and the objective never reads them, so the model is the unweighted one.

Expected finding: weights-ignored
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
    return grad, hess


def train(X: np.ndarray, y: np.ndarray, weight: np.ndarray) -> lgb.Booster:
    import lightgbm as lgb

    return lgb.train({"objective": squared_objective}, lgb.Dataset(X, y, weight=weight))
