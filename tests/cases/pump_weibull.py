import numpy as np

SHAPE = 1.4


def _decode(dtrain):
    # years in service; negative means still running (right-censored)
    label = dtrain.get_label()
    return np.abs(label), (label > 0).astype(float)


def weibull_ph(log_risk, dtrain):
    time, event = _decode(dtrain)
    cumhaz = time ** SHAPE * np.exp(log_risk)
    return cumhaz - event, cumhaz


def weibull_nll(log_risk, dtrain):
    time, event = _decode(dtrain)
    return "nll", float(np.mean(time ** SHAPE * np.exp(log_risk) - event * log_risk))
