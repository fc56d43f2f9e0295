import numpy as np
from scipy.special import expit

CUTS = np.array([-1.5, 0.0, 1.8])


def band_edges(latent, band):
    """P(Y < band) and P(Y <= band) under the cumulative logit model."""
    edges = np.concatenate([[-np.inf], CUTS, [np.inf]])
    band = band.astype(int)
    return expit(edges[band] - latent), expit(edges[band + 1] - latent)
