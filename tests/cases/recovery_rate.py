"""Loss given default: beta regression on the logit scale with a fixed precision."""
import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit, logit, polygamma, psi


def beta_score(share, eta, phi):
    share = np.clip(share.astype(float), 1e-3, 1 - 1e-3)  # full and zero recoveries occur
    mu, rest = expit(eta), expit(-eta)
    slope = phi * mu * rest
    score = slope * (logit(share) - psi(mu * phi) + psi(rest * phi))
    information = slope**2 * (polygamma(1, mu * phi) + polygamma(1, rest * phi))
    return -score, information


workouts = pd.read_csv("workouts.csv")
lgd = workouts.pop("lgd").clip(0, 1)
est = lightgbm.LGBMRegressor(objective=lambda y, eta: beta_score(y, eta, 8.0), n_estimators=300, learning_rate=0.05)
est.fit(workouts, lgd)
print("MAE", np.abs(expit(est.predict(workouts)) - lgd).mean())
