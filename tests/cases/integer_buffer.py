import numpy as np
import lightgbm as lgb

def poisson_obj(y, z):
    y = y.astype(int); grad = np.zeros_like(y); hess = np.zeros(len(y))
    for i in range(len(y)):
        grad[i] = np.exp(z[i]) - y[i]
        hess[i] = np.exp(z[i])
    return grad, hess
model = lgb.LGBMRegressor(objective=poisson_obj)
