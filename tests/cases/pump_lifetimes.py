from dataclasses import dataclass

import numpy as np
import xgboost as xgb


@dataclass(frozen=True)
class Config:
    shape: float = 1.5
    rounds: int = 300
    eta: float = 0.1


CFG = Config()


def _z(log_scale, dm):
    return CFG.shape * (np.log(np.maximum(dm.get_label(), 1e-9)) - log_scale)


def weibull_step(log_scale, dm):
    cum_hazard = np.exp(_z(log_scale, dm))
    return CFG.shape * (1 - cum_hazard), CFG.shape**2 * cum_hazard


def weibull_nll(log_scale, dm):
    z = _z(log_scale, dm)
    return "nll", float(np.mean(np.exp(z) - z))


def main(X, years):
    dm = xgb.DMatrix(X, years)
    return xgb.train({"eta": CFG.eta, "max_delta_step": 1}, dm, CFG.rounds, evals=[(dm, "fit")],
                     obj=weibull_step, custom_metric=weibull_nll)
