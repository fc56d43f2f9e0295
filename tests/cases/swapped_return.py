import numpy as np

def custom_objective(y_true, y_pred):
    grad = 2 * (y_pred - y_true)
    hess = np.full(len(y_true), 2.0)
    return hess, grad
