import numpy as np
import catboost as cb
from scipy.special import expit

class LL:
    def calc_ders_range(self, a, t, w):
        p = expit(np.array(a))
        return list(zip(np.array(t) - p, -p * (1 - p)))
model = cb.CatBoostClassifier(loss_function=LL(), eval_metric="MultiClass")
