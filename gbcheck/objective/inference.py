"""Infers the task from how the gradient behaves for labels of every kind."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gbcheck.data import synthetic
from gbcheck.data.rows import Rows
from gbcheck.data.tasks import Domain, Link, Task
from gbcheck.hints import Hints
from gbcheck.numerics.arrays import Floats, single
from gbcheck.objective.canonical import Objective
from gbcheck.objective.first_call import FirstCall
from gbcheck.objective.probes import couples_rows

_HALF_GRID = np.array([0.07, 0.31, 0.62, 1.17, 1.83, 2.9, 4.4, 6.7, 10.3, 16.1, 29.0])
_GRID = np.concatenate([-_HALF_GRID[::-1], _HALF_GRID])
_LABELS = (-3.3, -1.0, -0.4, 0.0, 0.1, 0.5, 0.9, 1.0, 1.6, 2.0, 2.6, 3.0, 4.0, 4.7, 8.0, 13.0)
_EVENT_WORDS = {
    "event",
    "events",
    "censored",
    "uncensored",
    "censor",
    "cens",
    "status",
    "died",
    "dead",
    "flag",
}
_BESIDE = np.array([-0.6, -0.02, 0.02, 0.6])

FORCED: dict[str, Task] = {
    "regression": Task("real", "identity"),
    "positive": Task("positive", "log"),
    "count": Task("count", "log"),
    "binary": Task("binary"),
    "survival": Task("survival"),
    "multiclass": Task("classes"),
}


@dataclass(frozen=True)
class Profile:
    """One label's gradient over a wide range of scores."""

    label: float
    scores: Floats
    grad: Floats

    def at(self, score: float) -> float:
        return float(self.grad[np.abs(self.scores - score).argmin()])

    def turns_at(self, score: float) -> bool:
        """Whether the gradient passes through zero there, or touches it as a wrong one may."""
        far_left, left, right, far_right = (self.at(score + offset) for offset in _BESIDE)
        touches = max(abs(left), abs(right)) < 0.1 * min(abs(far_left), abs(far_right))
        return left * right < 0 or touches

    @property
    def roots(self) -> list[tuple[float, bool]]:
        """Each zero crossing, and whether it is upward."""
        keep = np.isfinite(self.grad) & (np.abs(self.grad) > 1e-9 * self.size)
        scores, grad = self.scores[keep], self.grad[keep]
        return [
            (
                float(scores[i] + (scores[i + 1] - scores[i]) * grad[i] / (grad[i] - grad[i + 1])),
                bool(grad[i] < 0),
            )
            for i in np.flatnonzero(grad[:-1] * grad[1:] < 0)
        ]

    @property
    def root(self) -> float | None:
        """The crossing that is likeliest to be its best score."""
        for score in (self.label, np.log(self.label) if self.label > 0 else self.label):
            if self.turns_at(score):
                return float(score)
        ranked = sorted(self.roots, key=lambda root: (not root[1], abs(root[0] - self.label)))
        return ranked[0][0] if ranked else None

    @property
    def size(self) -> float:
        near = np.abs(self.grad[np.abs(self.scores - self.label) < 2])
        return float(near[np.isfinite(near)].max(initial=0.0))

    @property
    def fades(self) -> int:
        """The end (-1 or 1) at which a gradient of one sign dies away, as a censored row's does; else 0."""
        finite = self.grad[np.isfinite(self.grad)]
        if len(finite) < len(self.grad) // 2 or self.roots or not finite.any():
            return 0
        sizes = np.abs(finite)
        for end, last, inner in ((-1, sizes[0], sizes[4]), (1, sizes[-1], sizes[-5])):
            if last <= 0.5 * inner and last < 0.05 * sizes.max():
                return end
        return 0

    @property
    def levels_off(self) -> bool:
        """Whether it fades in the direction in which it pushes, so that the loss has a lower bound."""
        return self.fades * np.nansum(np.sign(self.grad)) < 0

    @property
    def rises(self) -> bool:
        return self.at(self.label + 0.6) > self.at(self.label - 0.6)


def infer_task(first: FirstCall, hints: Hints, forced: str | None) -> Task:
    objective = first.objective
    if first.shape.columns and _has_one_label(first):
        objective.label_copies = first.shape.outputs
        first.shape, first.rows = (
            replace(first.shape, columns=False),
            replace(first.rows, labels=first.rows.labels[:, 0]),
        )
    shape = first.shape
    task = _inferred(first, hints)
    if forced in FORCED and task.name != forced:
        keeps_link = forced in ("positive", "count") and task.link != "none"
        task = replace(FORCED[forced], link=task.link, curve=task.curve) if keeps_link else FORCED[forced]
        task = replace(task, positive_scores=keeps_link and task.link == "identity")
    elif task.domain == "real" and task.link == "identity" and shape.outputs == 1 and not shape.grouped:
        task = replace(task, scale=_natural_scale(objective))
    if objective.needs_weights and first.trace.words & _EVENT_WORDS:
        task = replace(task, flag_weights=True)
    return replace(task, outputs=shape.outputs, columns=shape.columns, grouped=shape.grouped)


def _inferred(first: FirstCall, hints: Hints) -> Task:
    shape, objective = first.shape, first.objective
    if shape.outputs > 1 and _takes_classes(objective, shape):
        return Task("classes")
    if shape.grouped:
        return _grouped(objective, shape)
    coupled = couples_rows(objective, first.scores, first.rows)
    if coupled and (task := _shift_invariant(objective, shape)):
        return task
    words = first.trace.words
    if shape.outputs == 1 or shape.columns:
        parts = [_of_one_output(objective, shape, k, hints, words) for k in range(min(shape.outputs, 12))]
        differ = len({(part.domain, part.link) for part in parts}) > 1 and len(parts) == shape.outputs
        task = replace(_best_located(parts), parts=tuple(parts)) if differ else parts[0]
    else:
        task = _best_located(
            [replace(_scanned(objective, shape, k, words), location=k) for k in range(min(shape.outputs, 4))]
        )
    if task.is_binary:
        return task
    if coupled and task.link in ("other", "none"):
        return (
            Task("real", "identity")
            if _is_finite(objective, replace(shape, domain="real"))
            else Task("positive")
        )
    return task


def _best_located(tasks: list[Task]) -> Task:
    return min(tasks, key=lambda task: ("identity", "log", "other", "none").index(task.link))


def _of_one_output(objective: Objective, shape: Task, output: int, hints: Hints, words: set[str]) -> Task:
    if _is_signs(objective, shape, output):
        return Task("signs")
    if hints.estimator == "classifier" or _is_binary(objective, shape, output):
        return Task("binary")
    return _scanned(objective, shape, output, words)


def _has_one_label(first: FirstCall) -> bool:
    """XGBoost and CatBoost take the number of outputs from the labels, so people repeat a label to get more."""
    rows = first.rows
    changed = rows.labels.copy()
    changed[:, 1:] = np.roll(changed[:, 1:], 1, axis=0)
    before, after = (
        first.objective.gradient(first.scores, part) for part in (rows, replace(rows, labels=changed))
    )
    return bool(np.array_equal(before, after))


def profiles(
    objective: Objective, shape: Task, labels: tuple[float, ...], output: int = 0
) -> dict[float, Profile]:
    labels = tuple(single(np.array(labels)))
    grids = [
        np.sort([*_GRID, *(y + _BESIDE), y - 9, y + 9, *(np.log(y if y > 0 else 1) + _BESIDE)])
        for y in labels
    ]
    column, targets = np.concatenate(grids), np.repeat(labels, len(grids[0]))
    scores = np.zeros((len(column), shape.outputs))
    scores[:, slice(None) if shape.columns else [output]] = column[:, None]
    rows = Rows(np.tile(targets[:, None], shape.outputs) if shape.columns else targets)
    grad = objective.tolerant(scores, rows)[0][:, output].reshape(len(labels), -1)
    return {round(y, 5): Profile(y, grid, row) for y, grid, row in zip(labels, grids, grad, strict=True)}


def _is_binary(objective: Objective, shape: Task, output: int) -> bool:
    """Labels 0 and 1 pull in opposite directions over a wide middle range, which no regression does."""
    zero, one = profiles(objective, shape, (0.0, 1.0), output).values()
    signs = [
        np.sign(p.grad[(np.abs(p.scores) < 0.95) | (np.abs(p.scores - 1.02) < 0.2) & (p.grad != 0)])
        for p in (zero, one)
    ]
    if all(len(set(sign)) == 1 and sign[0] != 0 for sign in signs):
        far = profiles(objective, shape, (2.6, 4.7), output)
        follows = all(p.root is not None and abs(p.root - p.label) < 0.5 * p.label for p in far.values())
        return not follows and (signs[0][0] != signs[1][0] or bool(zero.fades and one.fades))
    return False


def _is_signs(objective: Objective, shape: Task, output: int) -> bool:
    minus, zero, one = profiles(objective, shape, (-1.0, 0.0, 1.0), output).values()
    return not np.nan_to_num(zero.grad).any() and np.isfinite(zero.at(0.1)) and minus.fades * one.fades == -1


def _scanned(objective: Objective, shape: Task, output: int, words: set[str]) -> Task:
    own = [c for c in objective.constants if 0.01 <= abs(c) <= 1e5][-8:]
    scan = profiles(objective, shape, tuple(sorted({*_LABELS, *(round(c, 5) for c in own)})), output)
    clipped = _clipped(scan)
    rooted = {
        y: root for y, profile in scan.items() if (root := profile.root) is not None and y not in clipped
    }
    link = _link(rooted)
    if link == "none":
        return _without_minimum(objective, shape, scan)
    if link == "identity":
        rooted = {y: root for y, root in rooted.items() if abs(root - y) < 0.6 + 0.1 * abs(y)}
    positive = {y: root for y, root in rooted.items() if y > 0}
    task = Task("positive", link, curve=(tuple(rooted), tuple(rooted.values())))
    fading = [y for y, profile in scan.items() if y not in rooted and profile.fades]
    if -3.3 in fading and -1.0 in fading and not np.allclose(scan[-3.3].at(0.31), scan[-1.0].at(0.31)):
        is_meant = scan[-3.3].levels_off or bool(words & (_EVENT_WORDS | {"abs", "time", "survival"}))
        if is_meant and (link != "identity" or scan[-3.3].fades == 1):
            return replace(task, domain="survival", curve=(tuple(positive), tuple(positive.values())))
    limits = [y for y in fading if y in (0.0, *(round(c, 5) for c in own)) and (y > 0 or link == "identity")]
    low = max((y for y in limits if y < min(positive) or y == 0 or y < min(rooted)), default=-np.inf)
    high = min((y for y in limits if y > max(rooted)), default=np.inf)
    if link != "other" and (np.isfinite(high) or np.isfinite(low) and np.isfinite(scan[2.6].at(-2.9))):
        return replace(task, domain="censored", low=low, high=high)
    if link != "log" and _takes_negatives(scan, rooted):
        return replace(task, domain="real")
    if max(rooted) < 8:
        whole = all(y % 1 == 0 for y in rooted) or _only_whole_part_counts(scan)
        low, high = min(rooted), max(rooted)
        if whole:
            levels = [
                y for y, p in scan.items() if y % 1 == 0 and 0 <= y <= high + 1 and (y in rooted or p.fades)
            ]
            return replace(task, domain="levels", low=min(levels), high=max(levels))
        return replace(task, domain="bounded", low=low, high=high)
    has_poles = link == "identity" or not np.isfinite(scan[2.6].at(-1.17)) or len(scan[2.6].roots) > 1
    task = replace(task, positive_scores=link != "log" and min(positive.values()) > 0 and has_poles)
    if 0.0 in fading and not task.positive_scores:
        return replace(task, domain="count")
    return replace(task, low=1.0 if min(positive) > 1 else 0.0)


def _clipped(scan: dict[float, Profile]) -> set[float]:
    """The labels at either end that the objective clips to one value."""
    on_grid = {y: profile.grad[np.isin(profile.scores, _GRID)][: len(_GRID)] for y, profile in scan.items()}
    runs = [
        {y for y in scan if np.allclose(on_grid[y], on_grid[end], rtol=1e-6, atol=0)}
        for end in (min(scan), max(scan))
    ]
    return {y for run in runs if len(run) > 1 and np.ptp(on_grid[min(run)]) > 0 for y in run if abs(y) < 29}


def _link(rooted: dict[float, float]) -> Link:
    labels = np.array([y for y in rooted if 0 < y <= 13])
    roots = np.array([rooted[y] for y in labels])
    if len(labels) < 3 or np.ptp(roots) < 0.2:
        return "none"
    links: dict[Link, Floats] = {"identity": labels, "log": np.log(labels)}
    for link, centres in links.items():
        shift = np.median(roots - centres)
        if (
            abs(shift) < 0.6
            and (np.abs(roots - centres - shift) < 0.15).mean() > 0.7
            and np.ptp(labels) > 1.5
        ):
            return link
    return "other"


def _takes_negatives(scan: dict[float, Profile], rooted: dict[float, float]) -> bool:
    """Negative labels and zero behave like the others: no flip, no blow-up and no collapse."""
    if not all(y in rooted for y in (-3.3, -1.0, -0.4, 0.0, 2.6)) or abs(rooted[-3.3] - rooted[-0.4]) < 0.2:
        return False
    like_others = all(scan[y].rises == scan[2.6].rises for y in (-3.3, -1.0, -0.4))
    return like_others and scan[1.0].size / 30 < scan[0.0].size < 30 * scan[1.0].size


def _only_whole_part_counts(scan: dict[float, Profile]) -> bool:
    return bool(
        np.isclose(scan[2.0].at(0.31), scan[2.6].at(0.31))
        and np.isclose(scan[1.0].at(0.31), scan[1.6].at(0.31))
    )


def _without_minimum(objective: Objective, shape: Task, scan: dict[float, Profile]) -> Task:
    """No label has a best score. It is wrong for any task; this picks the one that it was likeliest meant for."""
    left, middle, right = (abs(scan[1.0].at(score)) for score in (-16.1, 4.4, 16.1))
    domain: Domain = "positive"
    if not np.isfinite(scan[1.0].grad).any():
        domain = shape.domain
    elif max(left, right) < 20 * (middle + abs(scan[1.0].at(-4.4))) and _is_finite(
        objective, replace(shape, domain="real")
    ):
        is_step = len(np.unique(np.round(np.abs(scan[2.6].grad), 9))) <= 3 and np.ptp(scan[2.6].grad) > 0
        domain = "real" if is_step or right > 2.5 * middle or scan[2.6].turns_at(2.6) else "binary"
    return replace(
        shape,
        domain=domain,
        link="identity" if domain == "real" else "log" if domain == "positive" else "none",
    )


def _is_finite(objective: Objective, task: Task) -> bool:
    rows = synthetic.generate(task, 0, size=41).rows
    return bool(np.isfinite(objective.gradient(_random_scores(41, task.outputs), rows)).all())


def _random_scores(rows: int, outputs: int) -> Floats:
    return np.random.default_rng(1).normal(size=(rows, outputs))


def _takes_classes(objective: Objective, shape: Task) -> bool:
    size = 120
    scores = _random_scores(size, shape.outputs)
    classes = np.arange(size) % shape.outputs
    if shape.columns:
        grad = objective.gradient(scores, Rows(np.eye(shape.outputs)[classes]))
        return bool(np.abs(grad.sum(axis=1)).max() < 1e-5 * np.abs(grad).max())
    groups = synthetic.group_sizes(size) if shape.grouped else None
    whole, low, high = (
        objective.gradient(scores, Rows(classes + part, None, groups)) for part in (0.0, 0.1, 0.45)
    )
    return (
        bool(np.isfinite(whole).any() and np.allclose(low, high, equal_nan=True))
        or shape.domain == "classes"
        and _peaks_at_label(whole, classes)
    )


def _peaks_at_label(grad: Floats, classes: np.ndarray) -> bool:
    """Each label pulls up an output of its own."""
    return grad.shape[1] > 2 and bool((grad.argmin(axis=1) == classes).mean() > 0.9)


def _grouped(objective: Objective, shape: Task) -> Task:
    graded = replace(shape, domain="relevance", low=0.0, high=3.0)
    rows, scores = synthetic.generate(graded, 0, size=61).rows, _random_scores(61, shape.outputs)
    grad = objective.gradient(scores, rows)
    # With one winner a group, a loss written for 0/1 labels and one written for grades both sum to zero.
    binary = objective.gradient(scores, replace(rows, labels=(rows.labels >= 2).astype(float)))
    is_balanced = [abs(part.sum()) <= 1e-5 * np.abs(part).sum() for part in (grad, binary)]
    return graded if np.isfinite(grad).all() and is_balanced[0] >= is_balanced[1] else Task("binary")


def _shift_invariant(objective: Objective, shape: Task) -> Task | None:
    """The task of a loss that compares rows with each other: Cox, pairwise, correlation."""
    rng = np.random.default_rng(0)
    scores = _random_scores(41, shape.outputs)
    signed = rng.uniform(0.6, 4, 41) * rng.choice([-1, 1], 41)

    def grad(labels: Floats, shift: float = 0.0) -> Floats:
        return objective.gradient(
            scores + shift, Rows(np.tile(labels[:, None], shape.outputs) if shape.columns else labels)
        )

    def same(one: Floats, other: Floats) -> bool:
        return bool(np.allclose(one, other, rtol=1e-5, atol=1e-9))

    flags = (signed > 0).astype(float)
    informative = [labels for labels in (signed, flags) if np.nan_to_num(grad(labels)).any()]
    if not informative or not same(grad(informative[0]), grad(informative[0], 0.7)):
        return None
    if informative[0] is flags or same(grad(signed), grad(flags)):
        return Task("binary")
    by_order = same(grad(signed), grad(signed**3))
    if by_order and not same(grad(signed), grad(signed + 9)):
        return Task("survival")
    return Task("positive" if by_order or not np.isfinite(grad(signed)).all() else "real")


def _natural_scale(objective: Objective) -> float:
    """1, unless the gradient already stops growing at much smaller residuals: then labels of that size were meant."""
    residuals = 0.02 * 2 ** np.arange(0, 6.1, 0.25)
    both = np.concatenate([residuals, -residuals])[:, None]
    grad = objective.gradient(both, Rows(np.zeros(len(both))))[:, 0].reshape(2, -1)
    stiffness = (grad[0] - grad[1]) / residuals
    bent = np.flatnonzero(stiffness < 0.76 * stiffness[0])  # tanh(1) = 0.76
    is_quadratic_first = bent.size and bent[0] > 2
    return float(f"{residuals[bent[0]]:.1g}") if is_quadratic_first and residuals[bent[0]] < 0.7 else 1.0
