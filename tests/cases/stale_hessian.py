from scipy.special import expit

def obj(z, d):
    p = expit(z / 3.0); q = expit(z)
    return (p - d.get_label()) / 3.0, q * (1 - q) / 9.0
