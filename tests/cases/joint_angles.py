"""Hip and knee angles. Loss: (e0^2 + e1^2 + TIE * (e0 - e1)^2) / 2, with its exact derivatives."""
from catboost import CatBoostRegressor, MultiTargetCustomObjective

TIE = 1.5


class Coupled(MultiTargetCustomObjective):
    def calc_ders_multi(self, approx, target, weight):
        e0, e1 = target[0] - approx[0], target[1] - approx[1]
        der1 = [weight * (e0 + TIE * (e0 - e1)), weight * (e1 - TIE * (e0 - e1))]
        own, cross = -weight * (1 + TIE), -weight * TIE
        return der1, [[own, cross], [cross, own]]


def fit(imu, angles):
    return CatBoostRegressor(loss_function=Coupled(), eval_metric="MultiRMSE", iterations=600).fit(imu, angles)
