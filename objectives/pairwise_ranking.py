"""Pairwise logistic loss (RankNet): fits scores that order each group's rows by label.

lgb.train({"objective": pairwise_ranking_objective}, lgb.Dataset(X, y, group=sizes))

Time and memory grow with the number of pairs: the sum of the squared group sizes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import lightgbm as lgb

HESSIAN_FLOOR = 1e-6


def ordered_pairs(dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The better row, the worse row and the weight of each pair that shares a group."""
    label, weight = dataset.get_label(), dataset.get_weight()
    sizes = np.asarray(dataset.get_group(), dtype=np.int64)
    partners = np.repeat(sizes, sizes)  # for each row, the size of its group
    group_start = np.repeat(np.cumsum(sizes) - sizes, sizes)
    first_pair = np.cumsum(partners) - partners
    row = np.repeat(np.arange(len(label)), partners)
    other = group_start[row] + np.arange(len(row)) - first_pair[row]
    ordered = label[row] > label[other]
    better, worse = row[ordered], other[ordered]
    return better, worse, np.ones(len(better)) if weight is None else (weight[better] + weight[worse]) / 2


def pairwise_ranking_loss(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[str, float, bool]:
    """The summed loss, in the form that `feval=` takes."""
    better, worse, weight = ordered_pairs(dataset)
    return "pairwise", float(np.sum(weight * np.logaddexp(0, preds[worse] - preds[better]))), False


def pairwise_ranking_objective(preds: np.ndarray, dataset: lgb.Dataset) -> tuple[np.ndarray, np.ndarray]:
    better, worse, weight = ordered_pairs(dataset)
    lead = preds[better] - preds[worse]
    pull = weight * np.exp(-np.logaddexp(0, lead))
    curvature = pull * np.exp(-np.logaddexp(0, -lead))
    n = len(preds)
    grad = np.bincount(worse, pull, n) - np.bincount(better, pull, n)
    hess = np.bincount(worse, curvature, n) + np.bincount(better, curvature, n)
    return grad, np.maximum(hess, HESSIAN_FLOOR)  # a group with one label has no pairs
