import numpy as np


def qlike_loss(y_true, log_var):
    ratio = y_true * np.exp(-log_var)
    return np.mean(ratio - np.log(ratio) - 1)


def qlike_objective(y_true, log_var):
    ratio = y_true * np.exp(-log_var)
    return 1 - ratio, ratio
