import numpy as np
from xgboost import XGBRegressor


def frequency(y_true, y_pred, sample_weight=None):
    w = np.ones(len(y_true)) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    w = w / w.sum()
    mu = np.exp(y_pred)
    return w * (mu - y_true), w * mu


def fit_windscreen(policies, columns):
    model = XGBRegressor(objective=frequency, n_estimators=400, learning_rate=0.05, base_score=0.0)
    return model.fit(policies[columns], policies["claims"], sample_weight=policies["credibility"])
