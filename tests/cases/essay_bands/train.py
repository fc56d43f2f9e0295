import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score

from cumulative import CUTS, band_edges

essays = pd.read_csv("essay_features.csv")  # band is 0, 1, 2 or 3


def proportional_odds(latent, data):
    below, above = band_edges(latent, data.get_label())
    return 1 - below - above, below * (1 - below) + above * (1 - above)


def qwk(latent, data):
    return "qwk", cohen_kappa_score(data.get_label().astype(int), np.digitize(latent, CUTS), weights="quadratic"), True


data = lgb.Dataset(essays.drop(columns="band"), essays["band"])
model = lgb.train({"objective": proportional_odds, "learning_rate": 0.05, "lambda_l2": 1.0, "metric": "None"},
                  data, 400, valid_sets=[data], feval=qwk)
