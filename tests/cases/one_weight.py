import catboost as cb

class L2:
    def calc_ders_range(self, a, t, weights):
        w = 1.0 if weights is None else weights[0]
        return [(w * (t[i] - a[i]), -w) for i in range(len(t))]

def fit(X, y, w):
    return cb.CatBoostRegressor(loss_function=L2(), eval_metric="RMSE").fit(X, y, sample_weight=w)
