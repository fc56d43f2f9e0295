import numpy as np
import xgboost as xgb
from scipy.special import expit


class LogLogistic:
    """Label: thousands of hours to failure, negative if the bearing was still running."""

    def __init__(self, scale):
        self.scale = scale

    def _parts(self, pred, d):
        t = d.get_label()
        return (np.log(np.abs(t) + 1e-12) - pred) / self.scale, (t > 0) * 1.0

    def __call__(self, pred, d):
        z, failed = self._parts(pred, d)
        s = expit(z)
        return (failed - (1 + failed) * s) / self.scale, (1 + failed) * s * (1 - s) / self.scale**2

    def nll(self, pred, d):
        z, failed = self._parts(pred, d)
        return "aft", float(np.mean((1 + failed) * np.logaddexp(0, z) - failed * z))


def fit(X, hours, failed):
    aft = LogLogistic(scale=0.7)
    d = xgb.DMatrix(X, np.where(failed, hours, -hours))
    return xgb.train({"eta": 0.1}, d, 200, obj=aft, custom_metric=aft.nll, evals=[(d, "train")])
