"""Derivatives carried over from LightGBM as they were. CatBoost wants both of them negated.

Expected finding: gradient-sign
"""

import numpy as np


class SquaredObjective:
    def loss(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        return 0.5 * (y_pred - y_true) ** 2

    def calc_ders_range(
        self, approxes: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        grad = np.asarray(approxes) - np.asarray(targets)
        ders = np.column_stack([grad, np.ones_like(grad)])
        return ders if weights is None else ders * np.asarray(weights)[:, None]
