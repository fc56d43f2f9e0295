"""One number for the Hessian. The engines want one per row, and do not broadcast.

Expected finding: bad-return
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def squared_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, float]:
    return preds - dataset.get_label(), 1.0
