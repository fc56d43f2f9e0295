"""Runs one short fit in a real engine and judges it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbcheck.checks.case import Case
from gbcheck.checks.finite import broken
from gbcheck.checks.parameters import guards, real_rate, trial_params
from gbcheck.checks.progress import ENOUGH, Course, Path
from gbcheck.engines import BY_NAME
from gbcheck.engines.contract import TRIAL_RATE, FitRequest
from gbcheck.engines.remote import Stop, Trainer
from gbcheck.findings import Outcome, Run
from gbcheck.numerics.arrays import Floats
from gbcheck.objective.faults import CallFault
from gbcheck.objective.interfaces import CatBoostMulti
from gbcheck.objective.returns import read_catboost_multi

Edit = Callable[[Floats, Floats], tuple[Floats, Floats]]
LONGEST_FIT = 1000


@dataclass
class Fit:
    run: Run
    slow: bool = False
    rounds_needed: int = 0
    fault: CallFault | None = None  # the objective failed during the fit
    non_finite: bool = False  # its derivatives broke at scores that were still of a sane size

    @property
    def trains(self) -> bool:
        return self.run.outcome == "progressed" and not self.slow


class _Session:
    """The objective's side of one fit."""

    def __init__(self, course: Course, engine: str, edit: Edit | None) -> None:
        case = course.case
        self.course, self.edit, self.path = course, edit, Path(course)
        own = [
            interface
            for interface in (case.objective.interface, *case.first.others)
            if interface.engine == engine
        ]
        self.is_own = bool(own)
        self.objective = replace(case.objective, interface=own[0]) if own else case.objective
        self.first: tuple[Floats, Floats] | None = None
        self.fault: CallFault | None = None
        self.broke_at: float | None = None

    def __call__(self, scores: Floats) -> tuple[Any, Any]:
        objective, gain = self.objective, self.course.gain
        try:
            returned = objective.run(objective.prepare(scores, self.course.rows, real=self.is_own))
            grad, hess = objective.interface.read(returned, *scores.shape)
        except CallFault as fault:
            self.fault = fault
            self.broke_at = float(np.abs(scores).max())
            raise Stop from None
        self.path.visit(scores, grad)
        if self.broke_at is None and broken(grad, hess).any():
            self.broke_at = float(np.abs(scores).max())
        if not np.isfinite(scores).all():
            raise Stop
        edited = self.edit(grad, hess) if self.edit else (grad, hess)
        self.first = self.first or (gain * edited[0], gain * edited[1])
        if self.is_own and not self.edit:
            # Its own engine gets the result in the shape in which it was returned, so that a misreading shows.
            if isinstance(objective.interface, CatBoostMulti):
                edited = read_catboost_multi(returned, scores.shape[1])
            elif objective.interface.engine != "catboost":
                edited = tuple(np.array(part, dtype=float) for part in returned)  # type: ignore[assignment]
        return gain * edited[0], gain * edited[1]


def fit(
    course: Course,
    trainer: Trainer,
    engine: str,
    start: Floats | float,
    *,
    edit: Edit | None = None,
    params: dict[str, Any] | None = None,
    rounds: int | None = None,
) -> Fit:
    case = course.case
    params, rounds = trial_params(case, engine) | (params or {}), rounds or case.options.rounds
    session = _Session(course, engine, edit)
    request = FitRequest(
        engine,
        case.table.features,
        case.everywhere(start),
        rounds,
        params,
        course.rows.weights,
        case.options.seed,
    )
    ending = trainer.fit(request, session)
    if ending.scores is not None:
        session.path.visit(ending.scores, case.objective.gradient(ending.scores, course.rows))
    result = _judged(session, engine, ending.error, float(params["learning_rate"]))
    sane = 50 * (1 + np.abs(course.start).max() + np.abs(case.task.centre(course.rows.labels)).max())
    if session.broke_at is not None and session.broke_at < sane:
        result.fault, result.non_finite = session.fault, session.fault is None
    return result


def _judged(session: _Session, engine: str, error: str | None, rate: float) -> Fit:
    course, path = session.course, session.path
    if not path.losses:
        return Fit(
            Run(
                "crashed", None, [], f"the objective raised {session.fault}" if session.fault else error or ""
            )
        )
    path.settle()
    progress = course.progress(path.losses)
    path.losses[0] *= abs(path.losses[0]) > 1e-6 * course.reference_drop  # float32 rounding of the start
    losses = [float(f"{loss + 0.0:.6g}") if np.isfinite(loss) else None for loss in path.losses]

    def ended(outcome: Outcome, reason: str = "", value: float = progress[-1], needed: int = 0) -> Fit:
        shown = float(f"{value + 0.0:.3g}") if np.isfinite(value) else None
        return Fit(Run(outcome, shown, losses, reason), slow=bool(needed), rounds_needed=needed)

    moved = np.abs(path.scores - path.visited[0]).max()
    if not moved > 1e-6 * (1 + np.abs(path.visited[0]).max()) and np.isfinite(moved):
        is_refusal = error and not session.fault
        return (
            ended("crashed", str(error))
            if is_refusal
            else ended("stalled", _why_stalled(session, engine), round(progress[-1], 4))
        )
    if not np.isfinite(progress[-1]) or not np.isfinite(moved):
        return ended("diverged", "the loss is no longer finite")
    fell_back = progress[-1] < ENOUGH and progress[-1] < np.nanmax(progress) - 0.1 - 0.02 * abs(progress[0])
    if fell_back or not course.has_minimum and not course.loss:
        return ended("diverged", f"scores move by up to {moved:.2g}", progress[-1] if fell_back else np.nan)
    if error:
        return ended("crashed", f"the objective raised {session.fault}" if session.fault else error)
    if progress[-1] >= ENOUGH and (stuck := course.stuck_output(path)):
        return ended(
            "stalled",
            f"the loss falls, but output {stuck[0]} hardly moves; {_why_stalled(session, engine, stuck[0])}",
            stuck[1],
        )
    if progress[-1] >= ENOUGH:
        return ended("progressed")
    if needed := _rounds_needed(course.case, engine, progress, rate):
        return ended(
            "progressed",
            f"slow: about {needed} rounds to get a quarter as far as a sound fit does in {len(progress) - 1}",
            needed=needed,
        )
    return ended("stalled", _why_stalled(session, engine))


def _rounds_needed(case: Case, engine: str, progress: Floats, rate: float) -> int:
    """By extrapolation, if the loss is falling steadily enough to get there in the user's own rounds; else 0."""
    half = len(progress) // 2
    early, late = (
        (progress[half] - progress[0]) / max(half, 1),
        (progress[-1] - progress[half]) / max(len(progress) - 1 - half, 1),
    )
    if not late > 0.3 * early > 0:
        return 0
    needed = len(progress) + (ENOUGH - progress[-1]) / late
    written = case.hints.rounds if case.own_engines == (engine,) and case.hints.rounds else 0
    # On generated labels the scale is a guess, so the call site's rounds can only add to the allowance.
    allowed = max(
        LONGEST_FIT, written * min(1.0, real_rate(case, engine) / rate) if not case.is_user_data else written
    )
    return int(float(f"{needed:.2g}")) if needed <= allowed else 0


def _why_stalled(session: _Session, engine: str, output: int | None = None) -> str:
    """The first tree's root, in the engine's own terms."""
    if session.first is None:
        return ""
    spec, (least, l2) = BY_NAME[engine].SPEC, guards(session.course.case, engine)
    output = int(np.nan_to_num(session.first[1].sum(axis=0)).argmin()) if output is None else output
    grad, hess = (part[:, output] for part in session.first)
    total_g, total_h = float(grad.sum()), float(hess.sum())
    leaf = f"{-total_g / (total_h + l2) + 0:.3g}" if total_h + l2 else "undefined"
    root = f"root sum(G)={total_g + 0:.3g}, sum(H)={total_h + 0:.3g}, leaf -sum(G)/(sum(H)+{l2:g})={leaf}"
    if not np.isfinite(total_g + total_h):
        return f"{root}: no split has a finite gain"
    if not grad.any() or np.ptp(grad) == 0:
        return f"{root}: every row has the same gradient, so no split gains"
    if spec.least_hessian_name and total_h < 2 * least:
        return f"{root}: no split gives both children {spec.least_hessian_name}={least:g}"
    if total_h <= 0:
        return f"{root}: the leaves have no minimum"
    if total_h < 10 * max(l2, least):
        return f"{root}: {spec.l2_name}={l2:g} outweighs a leaf's Hessian"
    if (hess < 0).mean() > 0.05:
        return f"{root}: negative Hessians cancel the others in a leaf"
    step = TRIAL_RATE * np.abs(grad).mean() / hess.mean()
    spread = session.course.case.task.centre(session.course.rows.labels).std()
    return f"{root}: a round moves a score by about {step:.2g}" + (
        f", and the labels spread over {spread:.3g}" if spread else ""
    )
