"""Subtracts in place. LightGBM hands out its own label array, so the next round sees residuals.

Expected finding: mutates-input
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def squared_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    shortfall = dataset.get_label()
    shortfall -= preds
    return -shortfall, np.ones_like(preds)
