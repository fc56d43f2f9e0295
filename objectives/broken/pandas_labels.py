"""Written for labels in a pandas Series. The engine hands back a NumPy array, whatever it was given.

Expected finding: objective-raises
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def squared_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return 0.5 * (y_pred - y_true) ** 2


def squared_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    grad = preds - dtrain.get_label().to_numpy()
    hess = np.ones_like(grad)
    return grad, hess
