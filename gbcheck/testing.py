"""Assertions for tests. Each takes what `gbcheck.check` takes, and returns the report when it passes."""

from __future__ import annotations

import os
import warnings
from typing import Any

from gbcheck.api import Report, check
from gbcheck.findings import Finding, Results
from gbcheck.render import terminal

_CALLING = ("wiring", "bad-return", "objective-raises", "objective-hangs", "non-finite", "mutates-input")


class ObjectiveWarning(UserWarning):
    """A warning of a check that passed."""


def assert_objective(objective: Any, *, loss: Any = None, **options: Any) -> Report:
    """Fails exactly when the command line would exit with a code other than 0."""
    __tracebackhide__ = True
    report = check(objective, loss, **options)
    if not report.ok:
        raise AssertionError(failure_text(report))
    for finding in report.warnings:
        warnings.warn(f"{finding.code}: {finding.message}", ObjectiveWarning, stacklevel=2)
    return report


def assert_gradient(objective: Any, *, loss: Any = None, **options: Any) -> Report:
    """The gradient is the derivative of the loss. Fails if there is no loss to compare with."""
    __tracebackhide__ = True
    return _assert("gradient", ("gradient-",), check(objective, loss, **{**options, "fit": False}))


def assert_hessian(objective: Any, *, loss: Any = None, **options: Any) -> Report:
    """The Hessian is the gradient's derivative or a known surrogate, and engines can use it."""
    __tracebackhide__ = True
    return _assert("hessian", ("hessian-",), check(objective, loss, **{**options, "fit": False}))


def assert_trains(objective: Any, *, loss: Any = None, **options: Any) -> Report:
    """Trial fits progress in the engine that it is written for, or in each of `engines` if those are given."""
    __tracebackhide__ = True
    codes = ("training-", "start-score", *["not-portable"] * bool(options.get("engines")))
    return _assert("training", codes, check(objective, loss, **{**options, "fit": True}))


def _assert(subject: str, codes: tuple[str, ...], report: Report) -> Report:
    __tracebackhide__ = True

    def fails(finding: Finding) -> bool:
        is_grave = (
            finding.severity == "error"
            or finding.code == "not-portable"
            or (report.strict and finding.severity == "warning")
        )
        return is_grave and finding.code.startswith((*codes, *_CALLING))

    if failures := [finding for finding in report.findings if fails(finding)]:
        raise AssertionError(failure_text(report, failures[0]))
    if (
        report.problems
        or not report.objectives
        or any(r.unchecked or subject not in r.checked for r in report.objectives)
    ):
        reason = (
            ": there is no loss to compare it with. Pass loss=" if subject == "gradient" and report.ok else ""
        )
        raise AssertionError(
            f"the {subject.replace('hessian', 'Hessian')} was not checked{reason}\n\n{terminal.render(report)}"
        )
    return report


def failure_text(report: Results, first: Finding | None = None) -> str:
    """The report, under one line that fits pytest's summary."""
    first = first or next(iter(report.errors or (report.warnings if report.strict else [])), None)
    headline = f"{first.code}: {first.message}" if first else "not checked"
    return f"{terminal.Style().paint(headline)}\n\n{terminal.render(report)}"


class Checker:
    """The `gbcheck` fixture: `check` and the assertions, under one project's settings."""

    def __init__(self, project: str | os.PathLike[str]) -> None:
        self._project = {"project": project}

    def check(self, objective: Any, *arguments: Any, **options: Any) -> Report:
        return check(objective, *arguments, **self._project | options)

    __call__ = check

    def assert_objective(self, objective: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        return assert_objective(objective, **self._project | options)

    def assert_gradient(self, objective: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        return assert_gradient(objective, **self._project | options)

    def assert_hessian(self, objective: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        return assert_hessian(objective, **self._project | options)

    def assert_trains(self, objective: Any, **options: Any) -> Report:
        __tracebackhide__ = True
        return assert_trains(objective, **self._project | options)
