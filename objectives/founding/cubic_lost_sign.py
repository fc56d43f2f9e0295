"""Gradient 3r**2, Hessian 6r, with r = prediction - label.

Meant for abs(r)**3, but these are the derivatives of r**3, which has no minimum. The Hessian is
negative below the label, and LightGBM does not train. cubic.py keeps the sign.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb


def objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    r = preds - dataset.get_label()
    grad = 3 * r**2
    hess = 6 * r
    return grad, hess
