import numpy as np
import catboost as cb


class Mae:
    def calc_ders_range(self, approxes, targets, weights):
        return [(np.sign(t - a) * (1.0 if weights is None else weights[i]), 0.0) for i, (a, t) in enumerate(zip(approxes, targets))]
params = {"loss_function": Mae(), "eval_metric": "MAE", "leaf_estimation_method": "Gradient"}
model = cb.CatBoostRegressor(**params)
