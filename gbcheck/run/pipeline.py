"""Every check, in order, on one loaded objective. All fronts end up here."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gbcheck.checks import (
    causality,
    contract,
    curvature,
    finite,
    gradient,
    hessian,
    parameters,
    repairs,
    training,
    weights,
    wiring,
)
from gbcheck.checks.case import Case, titles
from gbcheck.checks.direction import direction_of, sign_finding
from gbcheck.checks.progress import Course
from gbcheck.data import synthetic
from gbcheck.data.rows import Rows, Table
from gbcheck.engines import BY_NAME
from gbcheck.engines.remote import EngineMissing, Trainer
from gbcheck.findings import Finding, ObjectiveResult, Plot, Trial
from gbcheck.numerics.agreement import Agreement
from gbcheck.numerics.arrays import Floats
from gbcheck.objective import labels, standard
from gbcheck.objective.faults import CallFault
from gbcheck.objective.first_call import FirstCall, first_call
from gbcheck.objective.inference import infer_task
from gbcheck.objective.pairing import Match, pair
from gbcheck.objective.subject import Subject
from gbcheck.settings import Options

# Tuning must not be offered to hide one of these.
_MEND_FIRST = {
    "gradient-mismatch",
    "gradient-sign",
    "hessian-mismatch",
    "bad-return",
    "objective-raises",
    "mutates-input",
}


class Pipeline:
    """Fills `result` as it goes, so that what was found survives a later failure."""

    def __init__(
        self, subject: Subject, options: Options, table: Table | None, result: ObjectiveResult
    ) -> None:
        self.subject, self.options, self.table, self.result = subject, options, table, result
        self.case: Case | None = None
        self.match: Match | None = None
        self.has_minimum = True
        self.gain = 1.0

    def check_derivatives(self) -> None:
        parameters.refuse_unknown(self.options)
        self._add(wiring.call_site_faults(self.subject))
        try:
            self._check()
        except CallFault as fault:
            self.case = None
            self._add([contract.fault_finding(fault, self.subject)])

    def _add(self, findings: Iterator[Finding] | list[Finding]) -> None:
        self.result.findings.extend(findings)

    def _check(self) -> None:
        subject, result = self.subject, self.result
        first = first_call(subject, self.table, self.options.task, self.options.interface, _real_data)
        result.interface = first.objective.interface.name
        if self.table and self.table.rows.weights is not None:
            subject.hints.weights = True
        self._add(contract.first_call_faults(first, subject))
        if first.fault:
            return
        unsteady, repeats = contract.nondeterminism(first)
        self._add([unsteady] if unsteady else [])
        self._add(faults := list(contract.return_faults(first, subject)))
        result.interface = first.objective.interface.name
        if faults and faults[0].message.startswith("it reshapes"):
            return
        case = self.case = self._case(first)
        if not repeats:
            self._add(
                [
                    Finding(
                        "gradient-unverified",
                        "warning",
                        "neither derivative was verified, since calls do not repeat",
                    )
                ]
            )
            self._add(finite.non_finite(case))
            return
        self._add(contract.mutation(case))
        self._add(wiring.order_warning(case))
        self._add(wiring.block_fault(case))
        self._add(finite.non_finite(case))
        self._add(gradient.label_coding(case))
        if hessian.is_measurable(case.sample):
            self._compare(case)
        elif not any(finding.severity == "error" for finding in result.findings):
            result.unchecked = "its derivatives could not be measured at any step size; --task may help"

    def _case(self, first: FirstCall) -> Case:
        table, options = self.table, self.options
        if table and first.objective.fixed_rows:
            task = labels.task_on_fixed_rows(first, table)
        else:
            task = infer_task(first, self.subject.hints, options.task)
        if table:
            task = labels.fitted_to(task, table, first.objective)
            table = replace(
                table, rows=replace(table.rows, groups=table.rows.groups if task.grouped else None)
            )
        else:
            is_weighted = first.objective.needs_weights or bool(
                self.subject.hints.weights and first.objective.interface.takes_weights
            )
            table = synthetic.generate(task, options.seed, weighted=is_weighted and not task.grouped)
        case = Case(self.subject, first, task, table, options)
        self.result.task = task.name
        self.result.assumed += _assumptions(case)
        return case

    def _compare(self, case: Case) -> None:
        sample, result = case.sample, self.result
        direction = direction_of(case)
        self.has_minimum = direction.flipped or not direction.uphill.any()
        description, truth = hessian.described(sample, -1.0 if direction.flipped else 1.0)
        known = standard.recognise(case.probe, sample.grad, np.ones(sample.grad.shape, dtype=bool))
        pairing = pair(
            self.subject, sample, known, has_minimum=direction.has_minimum, consistent=description is not None
        )
        match = self.match = pairing.match
        if direction.flipped or (match and match.agreement.holds and not match.agrees):
            case = self.case = case.flipped()
            description, truth = hessian.described(sample, -1.0)
        if match:
            result.loss = match.name
            self._add(faults := list(gradient.against_loss(case, match)))
            result.checked["gradient"] = (
                f"{'differs from' if faults else 'matches'} {gradient.loss_title(match)}"
            )
            self._plot("gradient", case, match.agreement)
        elif not direction.uphill.any():
            self._add(gradient.without_loss(case, pairing, known, is_sound=description is not None))
        if not match:
            self._plot("gradient", case, None)
        if direction.uphill.any():
            self._add([sign_finding(case, direction)])

        self._add(faults := list(hessian.against_gradient(case, description, truth)))
        self._add(shapes := list(curvature.zero_and_negative(case, sample)))
        _name_the_root(case, faults, shapes)
        is_wrong = any(finding.code == "hessian-mismatch" for finding in faults)
        result.checked["hessian"] = (
            "differs from the gradient's slope" if is_wrong else "a surrogate" if faults else "exact"
        )
        self._plot("hessian", case, hessian.hessian_agreement(sample, truth), marks_gaps=description is None)
        self._add(finite.float32_noise(case))
        self._add(weights.weight_faults(case, match, description, is_known=known is not None))
        if case.is_user_data and not curvature.is_mean_reduced(case):
            # A sample stands for all the rows, and the engines' guards are on sums.
            self.gain = (case.table.total_rows or 0) / len(case.table.rows)
        self._add(curvature.tiny(case, self.gain))

    def _plot(
        self, derivative: Any, case: Case, agreement: Agreement | None, marks_gaps: bool = True
    ) -> None:
        probe, sample = case.probe, case.sample
        returned = sample.grad if derivative == "gradient" else sample.hess
        bad = (
            agreement.bad
            if agreement and marks_gaps and not agreement.holds
            else np.zeros(returned.shape, dtype=bool)
        )
        bad = bad | ~np.isfinite(returned) | (derivative == "hessian") & (returned <= 0)
        measured = (
            agreement.measured.value * np.sign(agreement.factor)
            if agreement
            else np.full(returned.shape, np.nan)
        )
        for output in range(min(case.task.outputs, 8)):
            is_residual = case.task.link in ("identity", "log") and (
                case.task.columns or output == case.task.location
            )
            x = probe.scores - case.task.centre(probe.labels) * is_residual
            name = (
                "score"
                if not is_residual
                else "score - label"
                if case.task.link == "identity"
                else "score - log(label)"
            )
            columns = [_rounded(part[:250, output]) for part in (x, returned, measured)]
            self.result.plots.append(Plot(derivative, output, name, *columns, bad[:250, output].tolist()))

    def train(self, trainer: Trainer, accepted: set[str]) -> None:
        """`accepted` are the codes that the user ignores."""
        result, case = self.result, self.case
        if case is None:
            result.trials = [
                Trial("skipped", reason="mend the error above first", engine=name)
                for name in self.options.engines
            ]
            return
        course = Course(
            case, self.match.loss if self.match else None, self.gain, has_minimum=self.has_minimum
        )
        course.reference_drop  # noqa: B018 (computed now, while the engines are still being imported)
        tried = []
        for engine in self.options.engines:
            try:
                trainer.require(engine)
            except EngineMissing as missing:
                result.trials.append(Trial("skipped", reason=str(missing), engine=engine, unavailable=True))
                result.unchecked = str(missing)
                continue
            tried.append(training.try_engine(course, trainer, engine))
            result.trials.append(tried[-1].record())
            result.versions[engine] = trainer.versions[engine]
        self._add(training.training_faults(case, tried))
        if tried:
            result.checked["training"] = (
                f"{self.options.rounds} rounds in {titles([trial.engine for trial in tried])}"
            )
        if any(f.code in _MEND_FIRST - accepted and f.severity == "error" for f in result.findings):
            return
        for trial in tried:
            is_wanted = case.is_user_data or trial.engine in case.own_engines
            lacks_start = case.is_user_data and training.needs_start(case, trial)
            if is_wanted and (not trial.best.trains or lacks_start) and not trainer.is_broken:
                result.repairs.append(repairs.repair(course, trainer, trial))

    def finish(self) -> None:
        self.result.findings = causality.ordered(self.result.findings)
        self.result.versions["numpy"] = np.__version__


def _name_the_root(case: Case, faults: list[Finding], shapes: list[Finding]) -> None:
    """A Hessian that is zero or negative throughout says more than its mismatch; a flip of both is one slip."""
    for shape in shapes:
        if shape.message.endswith("on every row"):
            if case.orientation < 0:
                shape.caused_by = "gradient-sign"
            for fault in faults:
                fault.caused_by = shape.code


def _assumptions(case: Case) -> Iterator[str]:
    task, table = case.task, case.table
    if len(case.own_engines) > 1 or not case.hints.wired and case.objective.interface.name == "sklearn":
        yield f"written for {titles(case.own_engines).replace(' and ', ' or ')} (--interface overrides)"
    if table.description:
        yield table.description
    details = {"signs": "labels are -1 and 1", "survival": "a negative label is a censored time"}.get(
        task.domain
    )
    if details:
        yield details
    if task.scale != 1 and not case.is_user_data:
        yield f"labels spread over about {task.scale:g}, as its constants suggest"
    if task.outputs > 1:
        yield f"{task.outputs} outputs"


def _real_data(engine: str, rows: Rows, outputs: int, features: Floats | None) -> Any:
    return BY_NAME[engine].real_data(
        rows, outputs, np.zeros((len(rows), 1)) if features is None else features
    )


def _rounded(values: Floats) -> list[Any]:
    return [float(f"{value:.5g}") if np.isfinite(value) else None for value in values]
