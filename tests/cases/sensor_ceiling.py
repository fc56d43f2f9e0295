import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import train_test_split

CEILING = 2.0  # the amplifier saturates here, so the true value may be higher

log = pd.read_csv("bench/strain.csv")
X_fit, X_val, y_fit, y_val = train_test_split(log.drop(columns="reading"), log["reading"], random_state=1)


def saturating(reading, pred):
    gap = pred - reading
    gap[(reading >= CEILING) & (gap > 0)] = 0.0
    return gap, np.ones_like(gap)


def saturating_eval(reading, pred):
    return "mae", mean_absolute_error(reading, pred), False


model = LGBMRegressor(objective=saturating, n_estimators=300)
model.fit(X_fit, y_fit, eval_set=[(X_val, y_val)], eval_metric=saturating_eval)
