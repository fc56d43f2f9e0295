"""Tweedie loss for amounts that are often zero: fits the log of the mean.

CatBoostRegressor(loss_function=TweedieObjective(), eval_metric="Tweedie:variance_power=1.5").fit(X, y)

Predict with np.exp(score).
"""

import numpy as np


class TweedieObjective:
    no_jit = True  # already vectorised, so CatBoost need not try numba

    def __init__(self, power: float = 1.5) -> None:
        if not 1 < power < 2:
            raise ValueError(f"power must lie between 1 (Poisson) and 2 (gamma), not {power}")
        self.power = power

    def loss(self, y_true: np.ndarray, y_pred: np.ndarray) -> np.ndarray:
        a, b = 1 - self.power, 2 - self.power
        return np.exp(b * y_pred) / b - y_true * np.exp(a * y_pred) / a

    def calc_ders_range(
        self, approxes: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        a, b = 1 - self.power, 2 - self.power
        score = np.asarray(approxes)
        observed = np.asarray(targets) * np.exp(a * score)
        expected = np.exp(b * score)
        grad = expected - observed
        hess = b * expected - a * observed
        ders = -np.column_stack([grad, hess])  # CatBoost maximises, so both are negated
        return ders if weights is None else ders * np.asarray(weights)[:, None]
