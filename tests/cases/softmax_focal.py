import numpy as np
import xgboost as xgb
from scipy.special import softmax


def focal(preds, dtrain, gamma=2.0):
    Y = np.eye(preds.shape[1])[dtrain.get_label().astype(int)]; p = softmax(preds, axis=1)
    pt = np.clip((p * Y).sum(1, keepdims=True), 1e-9, 1)
    w = (1 - pt)**gamma - gamma * pt * (1 - pt)**(gamma - 1) * np.log(pt)
    return w * (p - Y), np.maximum(2 * w * p * (1 - p), 1e-6)
def focal_loss(preds, dtrain, gamma=2.0):
    pt = softmax(preds, axis=1)[np.arange(len(preds)), dtrain.get_label().astype(int)]
    return "focal", np.mean(-(1 - pt)**gamma * np.log(pt))
def fit(d):
    return xgb.train({"num_class": 4}, d, 100, obj=focal, custom_metric=focal_loss)
