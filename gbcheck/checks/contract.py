"""What an engine needs of any objective: it returns, in the right shape, the same thing each time."""

from __future__ import annotations

import random
import traceback
from collections.abc import Iterator

import numpy as np

from gbcheck.checks.case import Case, titles
from gbcheck.findings import Finding, Place, Severity
from gbcheck.numerics.arrays import Floats
from gbcheck.objective.faults import BadReturn, CallFault, Raised
from gbcheck.objective.first_call import FirstCall
from gbcheck.objective.interfaces import Interface, Native, Sklearn
from gbcheck.objective.probes import probe_weights
from gbcheck.objective.returns import container_fault
from gbcheck.objective.sample import Entry
from gbcheck.objective.subject import Subject


def fault_finding(
    fault: CallFault, subject: Subject, severity: Severity = "error", when: str = ""
) -> Finding:
    if isinstance(fault, BadReturn):
        return Finding(
            "bad-return", severity, f"{fault}{when}", cause=fault.cause, help=fault.help, about="return"
        )
    assert isinstance(fault, Raised)
    frames = [
        frame
        for frame in traceback.extract_tb(fault.error.__traceback__)
        if subject.is_own_file(frame.filename)
    ]
    message = f"raised {fault}"
    if isinstance(fault.error, SystemExit):
        message = f"calls sys.exit({fault.error.code!r})"
    elif isinstance(fault.error, EOFError):
        message = "waits for input(), which an engine never gives"
    return Finding(
        "objective-raises",
        severity,
        message + when,
        witness=" > ".join(frame.name for frame in frames[-6:]) if len(frames) > 1 else "",
        help=_hint(fault.error),
        place=Place(frames[-1].filename, frames[-1].lineno or 1) if frames else None,
    )


def _hint(error: BaseException) -> str:
    text = str(error)
    if "get_label" in text and "ndarray" in text:
        return "the scikit-learn wrappers pass (y_true, y_pred), two arrays; only `train` passes a Dataset or DMatrix"
    if "Dataset" in text or "DMatrix" in text:
        return "`train` passes (preds, data): read the labels with `data.get_label()`"
    if "required positional argument" in text:
        return "the engine passes only its own arguments; bind yours with a lambda or a factory"
    if "reshape" in text or "broadcast" in text:
        return "scores arrive as (n,), or as (n, K) with several outputs"
    return "guard against large scores" if isinstance(error, OverflowError) else ""


def first_call_faults(first: FirstCall, subject: Subject) -> Iterator[Finding]:
    if first.fault:
        finding = fault_finding(first.fault, subject)
        interface = first.objective.interface
        if isinstance(first.fault, Raised) and not finding.witness:
            finding.witness = f"called as {titles([interface.engine])} calls it, on {len(first.rows)} rows"
        yield finding
        if subject.hints.wired and finding.help.startswith(("the scikit", "`train`", "the engine passes")):
            yield Finding(
                "wiring", "error", "its parameters do not suit this call", help=finding.help, about="call"
            )
    elif first.fault_without_weights and not subject.hints.weights:
        severity: Severity = "error" if subject.hints.weights is False else "warning"
        finding = fault_finding(
            first.fault_without_weights, subject, severity, " when the data has no weights"
        )
        none = (
            "an empty array"
            if isinstance(first.objective.interface, Native) and first.engines[0] == "xgboost"
            else "None"
        )
        finding.help = f"the weights are then {none}: use ones instead"
        yield finding


def return_faults(first: FirstCall, subject: Subject) -> Iterator[Finding]:
    """Types and layouts that its engine misreads. Engines for which the result is wrong are dropped, if any remain."""
    if not isinstance(first.objective.interface, Native | Sklearn):
        return
    interfaces = [first.objective.interface, *first.others]
    faults = [_return_fault(first, interface) for interface in interfaces]
    suited = [interface for interface, fault in zip(interfaces, faults, strict=True) if not fault]
    first.objective.interface, *first.others = suited or interfaces
    if not suited and faults[0]:
        yield fault_finding(faults[0], subject)


def _return_fault(first: FirstCall, interface: Interface) -> BadReturn | None:
    objective, (rows, outputs) = first.objective, first.scores.shape
    objective.interface = interface

    def returned(scores: Floats) -> tuple[Floats, Floats]:
        return objective.run(objective.prepare(scores, first.rows, real=True))

    pair = tuple(returned(first.scores))
    if fault := container_fault(pair, interface.engine, outputs):
        return fault
    if outputs == 1 or first.shape.grouped or objective.before_call:
        return None

    def is_row_wise(order: str, old_input: bool) -> bool:
        """Whether moving one row's scores changes that row's gradient, and no other."""
        moved = first.scores.copy()
        moved[1] += 7 * np.cos(np.arange(outputs) * 2.0) + 3
        moved[4] -= 7 * np.cos(np.arange(outputs) * 2.0) + 3
        inputs = [
            scores.T.reshape(rows, outputs) if old_input else scores for scores in (first.scores, moved)
        ]
        before, after = (np.reshape(returned(scores)[0], (rows, outputs), order=order) for scores in inputs)  # type: ignore[call-overload]
        changed = set(np.flatnonzero((before != after).any(axis=1) & np.isfinite(before).all(axis=1)))
        return changed <= {1, 4}

    other = "C" if interface.order == "F" else "F"
    if is_row_wise(interface.order, False):
        return None
    engine = titles([interface.engine])
    if is_row_wise("F", True) or is_row_wise("C", True):
        return BadReturn(
            "it reshapes the scores as LightGBM 3 passed them, which mixes up rows",
            "drop the reshape, and return (n, K) arrays",
            f"{engine} passes an (n, K) array, not a flat one class by class",
        )
    if np.shape(pair[0]) != (rows, outputs) and is_row_wise(other, False):
        interface.flat_order = other
        layouts = {"C": "row by row", "F": "class by class"}
        return BadReturn(
            f"the result is flattened {layouts[other]}, but {engine} reads it {layouts[interface.order]}",
            "return the (n, K) arrays as they are",
            "each gradient lands on another row, without an error",
        )
    return None


def nondeterminism(first: FirstCall) -> tuple[Finding | None, bool]:
    """The finding, and whether calls repeat once the global generators are seeded before each."""
    objective = first.objective

    def gap() -> float:
        calls = np.array([objective(first.scores, first.rows) for _ in range(3)])
        return float(
            np.nan_to_num(np.ptp(calls, axis=0) / (1e-9 * np.abs(calls[0]) + 1e-300)).max() > 1
        ) * float(np.nan_to_num(np.ptp(calls, axis=0)).max())

    def reseed() -> None:
        np.random.seed(0)
        random.seed(0)

    if not (size := gap()):
        return None, True
    objective.before_call = reseed
    finding = Finding(
        "nondeterministic",
        "warning",
        "two calls with the same input give different results",
        cause="it draws random numbers, or keeps state between calls",
        help="seed its generator, if runs should repeat",
    )
    repeats = not gap()
    finding.witness = (
        ""
        if not size
        else "the derivatives were checked with NumPy's generator held still"
        if repeats
        else ""
    )
    return finding, repeats


def mutation(case: Case) -> Iterator[Finding]:
    probe = case.probe.with_weights(probe_weights(case.probe, case.options.seed))
    call = case.objective.prepare(probe.scores, probe.rows, real=True)
    watched = {
        name: array for name, array in {**call.lasting, "scores": call.scores}.items() if array is not None
    }
    before = {name: np.array(array) for name, array in watched.items()}
    try:
        case.objective.run(call)
    except Raised:
        return  # reported by the check of weights
    for name, array in watched.items():
        changed = (
            np.reshape(before[name] != array, (len(probe.rows), -1))
            if np.size(array)
            else np.zeros((1, 1), bool)
        )
        if not changed.any():
            continue
        if name == "scores":
            yield Finding("mutates-input", "note", "it overwrites the scores, which is harmless")
            continue
        entry = Entry(probe, *map(int, np.argwhere(changed)[0]))
        engine = titles(case.own_engines[:1])
        yield Finding(
            "mutates-input",
            "error" if len(case.own_engines) == 1 else "note",
            f"it writes to the {name}, and {engine} keeps the change for every later round",
            f"{entry}: {before[name][entry.row]:.4g} became {array[entry.row]:.4g}",
            help=f"work on a copy: `np.array({name})`",
        )
