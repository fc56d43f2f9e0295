"""Decides which function is the gradient's own loss, and which are only monitored beside it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbcheck import names
from gbcheck.findings import Unavailable, UsageError
from gbcheck.numerics.agreement import Agreement, compare
from gbcheck.numerics.arrays import Mask, typical
from gbcheck.numerics.differences import LADDER, Slope
from gbcheck.objective import standard
from gbcheck.objective.causes import gradient_cause
from gbcheck.objective.losses import Loss, entries_to_measure, readings
from gbcheck.objective.sample import Sample
from gbcheck.objective.subject import LossCandidate, Subject
from gbcheck.objective.tracing import Trace, traced

_MOST_CANDIDATES = 8
_STOCK_WORDS = {
    "mae",
    "mse",
    "rmse",
    "mape",
    "smape",
    "rmsle",
    "msle",
    "r2",
    "wape",
    "wmape",
    "wmae",
    "rmspe",
    "mase",
}
_SYNONYMS = (
    {
        "logistic",
        "logloss",
        "logreg",
        "bce",
        "log",
        "ce",
        "cross",
        "entropy",
        "binary",
        "softmax",
        "mlogloss",
        "xent",
    },
    {"mse", "rmse", "squared", "square", "l2"},
    {"mae", "l1", "absolute", "abs"},
    {"quantile", "pinball"},
)


@dataclass
class Match:
    """One reading of one loss, held against the gradient."""

    name: str
    loss: Loss | None  # None for a standard loss
    slope: Slope
    agreement: Agreement
    sample: Sample

    @property
    def is_conclusive(self) -> bool:
        compared = self.agreement.compared & ~self.slope.flat
        rough = self.slope.error <= 0.003 * (np.abs(self.slope.value) + typical(self.slope.value))
        return bool((compared & rough).sum() >= max(6, 0.3 * compared.sum()))

    @property
    def agrees(self) -> bool:
        return self.agreement.holds and self.agreement.factor > 0

    @cached_property
    def cause(self) -> str:
        return gradient_cause(self.sample, self.slope)


@dataclass
class Pairing:
    match: Match | None = None
    monitored: list[str] = field(default_factory=list)
    unusable: list[str] = field(default_factory=list)  # each with the reason


def held_against(sample: Sample, loss: Loss, count: int = 96) -> Match:
    """Measures the loss on a short ladder, then on the long one wherever that leaves doubt."""
    probe, entries = sample.probe, entries_to_measure(sample.grad, count)
    slope = loss.slope(probe, entries)
    agreement = agreement_with(sample, slope)
    doubtful = entries & (agreement.bad | ~slope.sharp)
    if doubtful.any() and not loss.is_per_row(probe):
        doubtful &= np.cumsum(doubtful).reshape(doubtful.shape) <= count // 2
        finer = loss.slope(probe, doubtful, LADDER)
        slope = Slope(
            np.where(doubtful, finer.value, slope.value), np.where(doubtful, finer.error, slope.error)
        )
        agreement = agreement_with(sample, slope)
    return Match(loss.name, loss, slope, agreement, sample)


def agreement_with(sample: Sample, slope: Slope) -> Agreement:
    return compare(sample.grad, slope, sample.gradient_tolerance, skip=_beyond_a_clamp(sample, slope))


def _beyond_a_clamp(sample: Sample, slope: Slope) -> Mask:
    """Where only the loss, or only the gradient, is clamped to keep it finite. That is deliberate."""
    probe = sample.probe
    is_right_side = probe.task.is_binary & ((probe.labels > 0) == (probe.scores > 0))
    tiny = np.abs(sample.grad) < 0.05 * typical(sample.grad)
    flat_loss = slope.flat & np.where(
        is_right_side, tiny, ~probe.near | sample.curvature.flat & probe.task.positive_scores
    )
    capped = sample.curvature.flat & ~probe.near & (sample.grad * slope.value > 0)
    sizes = np.abs(slope.value / sample.grad)[capped]
    # A wrong constant in a linear tail is off by one or two fixed ratios; a cap by a different one on each row.
    is_cap = (
        len(np.unique(np.round(np.log(sizes), 2))) > min(2, len(sizes) - 1)
        and not (sample.curvature.flat & probe.near).any()
    )
    return flat_loss | (capped & is_cap)


def pair(
    subject: Subject, sample: Sample, known: standard.Fit | None, *, has_minimum: bool, consistent: bool
) -> Pairing:
    """`consistent` says that the Hessian is the gradient's derivative or a surrogate for it."""
    if subject.standard_loss:
        return Pairing(_standard(subject.standard_loss, sample))
    pairing = Pairing()
    agreeing: tuple[int, Match] | None = None
    ranked = sorted(subject.losses, key=lambda candidate: -_name_points(subject, candidate))[
        :_MOST_CANDIDATES
    ]
    for candidate in ranked:
        match = _best_reading(candidate, sample, pairing, has_minimum)
        if match is None:
            continue
        points = _name_points(subject, candidate)
        if match.agrees and not (pairing.match and _is_stock(match)):
            agreeing = (points, match)
            break
        if (
            not pairing.match
            and not match.agrees
            and _is_its_loss(subject, candidate, match, known, consistent)
        ):
            pairing.match = match
            if points >= 3:
                break
        elif candidate.at_call_site or candidate.alone:
            pairing.monitored.append(candidate.name)
    return replace(pairing, match=agreeing[1]) if agreeing else pairing


def _best_reading(
    candidate: LossCandidate, sample: Sample, pairing: Pairing, has_minimum: bool
) -> Match | None:
    best = None
    reason = "could not be called on these rows"
    try:
        for match in _matches(candidate, sample):
            reason = "has no usable slope"
            if match.agreement.holds and match.agreement.factor < 0 and has_minimum and match.loss:
                match = held_against(sample, replace(match.loss, sign=-1.0))  # a score to maximise
            if match.is_conclusive and match.agrees:
                return match
            if match.is_conclusive and (best is None or _closeness(match) > _closeness(best)):
                best = match
    except Unavailable as need:
        reason = f"needs {need}"
    if best is None and candidate.named_by_user:
        raise Unavailable(f"a loss that can be compared with: `{candidate.name}` {reason}")
    if best is None and (reason.startswith("needs") or names.words(candidate.name) & names.LOSS):
        pairing.unusable.append(f"`{candidate.name}` {reason}")
    return best


def _matches(candidate: LossCandidate, sample: Sample) -> Iterator[Match]:
    function = candidate.load()
    for loss in readings(
        function, candidate.name, sample.objective, sample.probe, own_arguments=candidate.at_call_site
    ):
        yield held_against(sample, loss)


def _closeness(match: Match) -> float:
    """Later readings are less plain, so they must fit clearly better."""
    same_sign = np.sign(match.sample.grad) == np.sign(match.slope.value)
    plain = match.loss is not None and not match.loss.transform
    return (
        match.agreement.share
        + 0.5 * same_sign[match.agreement.compared].mean()
        + 0.1 * plain
        + bool(match.cause)
    )


def _standard(name: str, sample: Sample) -> Match:
    family = standard.family_of(name)
    fit = standard.fitted(
        family, sample.probe, sample.grad, np.isfinite(sample.grad), tilt=name == family.tilted, robust=True
    )
    if fit is None:
        raise UsageError(f"the {name} loss does not suit a {sample.probe.task.name} objective; see --task")
    slope = Slope(fit.gradient, 1e-5 * np.abs(fit.gradient))
    return Match(f"the {fit} loss", None, slope, agreement_with(sample, slope), sample)


def _stems(subject: Subject, candidate: LossCandidate) -> tuple[frozenset[str], frozenset[str]]:
    return names.stem(subject.name), names.stem(candidate.name)


def _name_points(subject: Subject, candidate: LossCandidate) -> int:
    """Evidence from names and places. Three points make a function the loss unless the numbers say otherwise."""
    if candidate.named_by_user:
        return 100
    ours, theirs = _stems(subject, candidate)
    is_called_loss = bool(names.words(candidate.name.rpartition(".")[2]) & names.LOSS)
    if candidate.taken:
        return -1
    points = candidate.at_call_site + candidate.sibling + (candidate.alone and is_called_loss)
    if ours == theirs and (ours or is_called_loss):
        return points + 3
    return points + 2 * bool(_meanings(ours) & _meanings(theirs)) + (is_called_loss and not (ours and theirs))


def _meanings(stem: frozenset[str]) -> set[str]:
    return {next((min(group) for group in _SYNONYMS if word in group), word) for word in stem}


def _recognised(match: Match) -> standard.Fit | None:
    return standard.recognise(match.sample.probe, match.slope.value, match.slope.sharp & ~match.slope.flat)


def _is_stock(match: Match) -> bool:
    fit = _recognised(match)
    return fit.family.stock and not fit.is_tilted if fit else bool(names.words(match.name) & _STOCK_WORDS)


def _is_its_loss(
    subject: Subject, candidate: LossCandidate, match: Match, known: standard.Fit | None, consistent: bool
) -> bool:
    """Whether a function that the gradient disagrees with is its loss, and not a metric that is only monitored."""
    points = _name_points(subject, candidate)
    if candidate.named_by_user or points < 0:
        return candidate.named_by_user
    if match.agreement.holds:
        return True  # its exact opposite is no accident
    theirs = _recognised(match)
    ours_stem, their_stem = _stems(subject, candidate)
    same_name = ours_stem == their_stem and (
        bool(ours_stem) or points >= 3 and "loss" in candidate.name.lower()
    )
    if consistent and _is_smoothed(match, theirs, same_name):
        return False
    shared = _shares_settings(subject, match)
    is_explained = bool(match.cause) and known is None
    if _is_stock(match):
        is_reweighted = (
            known
            and theirs
            and known.family is theirs.family
            and _has_own_settings(match)
            and "loss" not in names.words(candidate.name)
        )
        is_alike = bool(ours_stem) and _meanings(ours_stem) == _meanings(their_stem) and known is None
        is_close = not consistent and match.agreement.share > 0.2 and points > 0
        return (
            (same_name and not is_reweighted)
            or is_alike
            or is_close
            or (is_explained and (points > 0 or candidate.alone))
        )
    if known and theirs and known.family is not theirs.family:
        return (
            same_name
            or (points + 2 * shared >= 3 and not consistent)
            or bool(ours_stem & their_stem and shared)
        )
    if points + 2 * shared >= 3:
        return True
    is_near = (
        match.agreement.share > 0.2 or is_explained or theirs is not None or not consistent and known is None
    )
    return is_near and (points + shared > 0 or candidate.alone)


def _is_smoothed(match: Match, theirs: standard.Fit | None, same_name: bool) -> bool:
    """A smooth objective for a piecewise linear metric: the usual way to train for MAE or a quantile."""
    sample, sizes = match.sample, np.abs(match.slope.value[match.slope.sharp])
    is_kinked = theirs.family.kinked if theirs else len(np.unique(np.round(sizes / typical(sizes), 3))) <= 4
    if not is_kinked or sample.curvature.flat.mean() > 0.97:
        return False
    far = match.agreement.compared & ~sample.probe.near & ~match.slope.flat
    levels_off = typical((sample.curvature.value * sample.probe.offsets / sample.grad)[far]) < 0.6
    return bool((sample.grad * match.slope.value > 0)[far].all()) and (levels_off or not same_name)


def _loss_trace(subject: Subject, match: Match) -> Trace:
    trace, probe = Trace(), match.sample.probe
    if match.loss:
        with traced(subject.is_own_file, trace, len(probe.rows)):
            match.loss(probe.scores, probe.rows)
    return trace


def _shares_settings(subject: Subject, match: Match) -> bool:
    """Whether both use a named parameter. A number of classes or an epsilon says nothing."""

    def telling(settings: dict[str, Any]) -> set[str]:
        outputs = match.sample.probe.task.outputs
        return {
            name.lower()
            for name, value in settings.items()
            if np.ndim(value) or abs(value) > 1e-3 and (value != outputs or outputs == 1)
        }

    return bool(telling(match.sample.objective.settings) & telling(_loss_trace(subject, match).settings))


def _has_own_settings(match: Match) -> bool:
    return bool(match.sample.objective.settings)
