"""Standardised annual maxima as Gumbel(location, scale). Outputs: location and log scale."""
import numpy as np
import pandas as pd
import xgboost as xgb


def _standardise(out, dm):
    y = dm.get_label().reshape(out.shape)[:, 0].astype(float)
    scale = np.exp(out[:, 1].astype(float))
    return (y - out[:, 0]) / scale, scale


def gumbel_nll(out, dm):
    z, scale = _standardise(out, dm)
    return "nll", float(np.mean(np.log(scale) + z + np.exp(-z)))


def gumbel_obj(out, dm):
    z, scale = _standardise(out, dm)
    tail = 1 - np.exp(-z)
    grad = np.stack([-tail / scale, -z * tail], axis=1)
    fisher = np.stack([1 / scale**2, np.full_like(z, 1.8237)], axis=1)
    return grad, fisher


peaks = pd.read_csv("annual_maxima.csv")
flow = peaks.pop("peak_z").to_numpy()
dm = xgb.DMatrix(peaks, np.column_stack([flow, flow]))
bst = xgb.train({"eta": 0.05, "max_depth": 3, "base_score": 0.0, "max_delta_step": 1, "disable_default_eval_metric": 1},
                dm, 300, obj=gumbel_obj, custom_metric=gumbel_nll, evals=[(dm, "peaks")])
