import numpy as np
import lightgbm as lgb
from scipy.special import softmax

def softmax_obj(z, d):
    p = softmax(z, axis=0)
    t = np.eye(3)[d.get_label().astype(int)]
    return p - t, 2 * p * (1 - p)

def train(X, y):
    return lgb.train({"objective": softmax_obj, "num_class": 3}, lgb.Dataset(X, y))
