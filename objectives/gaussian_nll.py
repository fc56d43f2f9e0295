"""Gaussian negative log-likelihood: fits two outputs, the mean and the log of the standard deviation.

lgb.train({"objective": gaussian_nll_objective, "num_class": 2}, lgb.Dataset(X, y, init_score=start))

Take start = np.tile([y.mean(), np.log(y.std())], (len(y), 1)), and add that pair to predictions.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def gaussian_nll_loss(y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
    mean, log_sd = y_pred[:, 0], y_pred[:, 1]
    return log_sd + 0.5 * ((mean - y_true) * np.exp(-log_sd)) ** 2


def gaussian_nll_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    mean, log_sd = preds[:, 0], preds[:, 1]
    residual = mean - dataset.get_label()
    precision = np.exp(-2 * log_sd)
    grad = np.column_stack([precision * residual, 1 - precision * residual**2])
    # Fisher information: the exact Hessian in log_sd is 0 wherever the mean meets the label.
    hess = np.column_stack([precision, np.full_like(precision, 2.0)])
    weight = dataset.get_weight()
    return (grad, hess) if weight is None else (weight[:, None] * grad, weight[:, None] * hess)
