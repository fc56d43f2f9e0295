"""Absolute error: fits the median.

xgb.train({"base_score": np.median(y)}, xgb.DMatrix(X, y), obj=absolute_objective)

A round moves a score by at most the learning rate, so scale the labels to a spread of about 1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb


def absolute_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    return np.abs(y_pred - y_true)


def absolute_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    grad = np.sign(preds - dtrain.get_label())
    # The exact Hessian is 0, and XGBoost never splits on that. A constant gives a gradient step.
    hess = np.ones_like(grad)
    weight = dtrain.get_weight()  # empty when there are none
    return (weight * grad, weight * hess) if weight.size else (grad, hess)
