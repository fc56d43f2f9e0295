"""Cox partial likelihood, with Breslow's rule for ties: fits the log hazard ratio, up to a shift.

xgb.train({}, xgb.DMatrix(X, np.where(event, time, -time)), obj=cox_objective)

The label is the time, negative if the row is censored. A round costs one sort: O(n log n).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xgboost as xgb

HESSIAN_FLOOR = 1e-6


def risk_sets(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, ...]:
    """Per row: the rank of its time, its weight as an event and its log risk. Per time: the log risk left."""
    label, weight = dtrain.get_label(), dtrain.get_weight().astype(np.float64)
    if not weight.size:
        weight = np.ones(len(label))
    times, rank = np.unique(np.abs(label), return_inverse=True)
    # Sums of exp(score) are kept as logs, so that no spread of scores overflows them.
    log_risk = preds + np.log(weight, out=np.full(len(weight), -np.inf), where=weight > 0)
    log_leaving = np.full(len(times), -np.inf)
    np.logaddexp.at(log_leaving, rank, log_risk)
    return rank, weight * (label > 0), log_risk, np.logaddexp.accumulate(log_leaving[::-1])[::-1]


def cox_loss(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[str, float]:
    """The summed loss, in the form that `custom_metric=` takes."""
    rank, event, _, log_at_risk = risk_sets(preds, dtrain)
    seen = event > 0
    return "cox", float(np.sum(event[seen] * (log_at_risk[rank[seen]] - preds[seen])))


def cox_objective(preds: np.ndarray, dtrain: xgb.DMatrix) -> tuple[np.ndarray, np.ndarray]:
    rank, event, log_risk, log_at_risk = risk_sets(preds, dtrain)
    events = np.bincount(rank, event)
    seen = events > 0

    def shares(power: int) -> np.ndarray:
        """Each row's share of the risk set, to this power, summed over the events up to its time."""
        terms = np.full(len(events), -np.inf)
        terms[seen] = np.log(events[seen]) - power * log_at_risk[seen]
        return np.exp(power * log_risk + np.logaddexp.accumulate(terms)[rank])

    expected = shares(1)
    # A row censored before the first event is in no risk set, so its exact Hessian is 0.
    return expected - event, np.maximum(expected - shares(2), HESSIAN_FLOOR)
