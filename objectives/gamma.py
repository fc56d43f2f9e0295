"""Gamma loss for positive amounts: fits the log of the mean, so predict with np.exp(start + score).

lgb.train({"objective": gamma_objective}, lgb.Dataset(X, y, init_score=np.full(len(y), start)))

Take start = np.log(y.mean()).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def gamma_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return y_true * np.exp(-y_pred) + y_pred


def gamma_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    ratio = dataset.get_label() * np.exp(-preds)  # label / mean
    grad = 1 - ratio
    hess = ratio
    weight = dataset.get_weight()
    return (grad, hess) if weight is None else (weight * grad, weight * hess)
