"""Log loss that takes raw scores for probabilities. LightGBM starts them at 0, and it divides by them.

Expected finding: non-finite
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def logistic_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return -y_true * np.log(y_pred) - (1 - y_true) * np.log(1 - y_pred)


def logistic_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    label = dataset.get_label()
    grad = -label / preds + (1 - label) / (1 - preds)
    hess = label / preds**2 + (1 - label) / (1 - preds) ** 2
    return grad, hess
