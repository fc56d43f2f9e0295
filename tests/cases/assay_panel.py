"""Three toxicity assays at once. Each label column is 0 or 1."""
import numpy as np
import pandas as pd
import xgboost as xgb
from scipy.special import expit, log_expit

ASSAYS = {"ahr": 2.0, "er": 1.0, "p53": 4.0}  # weight of a positive
REGISTRY = {}


def register(cls):
    REGISTRY[cls.key] = cls
    return cls


@register
class MultiLabelBCE:
    key = "bce"

    def __init__(self, pos_weight):
        self.pos_weight = np.asarray(pos_weight)

    def __call__(self, logits, dtrain):
        y = dtrain.get_label().reshape(logits.shape)
        p = expit(logits.astype(float))
        mass = self.pos_weight * y + 1 - y
        return mass * p - self.pos_weight * y, mass * p * (1 - p)

    def loss(self, logits, dtrain):
        y = dtrain.get_label().reshape(logits.shape)
        return self.key, float(-np.mean(self.pos_weight * y * log_expit(logits) + (1 - y) * log_expit(-logits)))


if __name__ == "__main__":
    mols = pd.read_csv("descriptors.csv")
    dtrain = xgb.DMatrix(mols.drop(columns=list(ASSAYS)), mols[["ahr", "er", "p53"]])
    criterion = REGISTRY["bce"](list(ASSAYS.values()))
    xgb.train({"base_score": 0, "eta": 0.1}, dtrain, 200, obj=criterion, custom_metric=criterion.loss,
              evals=[(dtrain, "train")])
