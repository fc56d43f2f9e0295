"""Log-cosh loss: squared error for small residuals, absolute error for large ones.

CatBoostRegressor(loss_function=LogCoshObjective(), eval_metric="MAE").fit(X, y)
"""

import numpy as np


class LogCoshObjective:
    no_jit = True  # already vectorised, so CatBoost need not try numba

    def loss(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        residual = y_pred - y_true
        return np.logaddexp(residual, -residual) - np.log(2)  # cosh itself overflows

    def calc_ders_range(
        self, approxes: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        residual = np.asarray(approxes) - np.asarray(targets)
        grad = np.tanh(residual)
        # The exact 1 - tanh**2 rounds to 0 in the tails. Gradient / residual never overshoots.
        hess = np.divide(grad, residual, out=np.ones_like(grad), where=residual != 0)
        ders = -np.column_stack([grad, hess])  # CatBoost maximises, so both are negated
        return ders if weights is None else ders * np.asarray(weights)[:, None]
