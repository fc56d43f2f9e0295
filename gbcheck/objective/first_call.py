"""Finds a way to call the objective that works: its interface, its number of outputs and its kind of labels."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbcheck.data import synthetic
from gbcheck.data.rows import Rows, Table
from gbcheck.data.tasks import Task
from gbcheck.findings import Unavailable
from gbcheck.numerics.arrays import Floats, single
from gbcheck.objective.canonical import Objective
from gbcheck.objective.faults import BadReturn, CallFault, Raised
from gbcheck.objective.interfaces import (
    CatBoostMulti,
    CatBoostRange,
    Interface,
    Native,
    interfaces_for,
    require_arguments,
)
from gbcheck.objective.subject import Subject
from gbcheck.objective.tracing import Trace, traced

ROWS = 61  # a prime, so that no reshape succeeds by accident
RealData = Callable[[str, Rows, int, Floats | None], Any]


@dataclass
class FirstCall:
    objective: Objective
    others: list[Interface]  # the other engines that can call it in this way
    shape: Task  # of which only outputs, columns and grouped are final
    scores: Floats
    rows: Rows
    trace: Trace
    fault: CallFault | None = None
    fault_without_weights: CallFault | None = None
    repeats: bool = True  # equal calls give equal results, or can be made to
    mixes_rows: bool = False  # its layout is so wrong that nothing else can be checked

    @property
    def engines(self) -> tuple[str, ...]:
        return tuple(interface.engine for interface in (self.objective.interface, *self.others))


class _Search:
    def __init__(self, subject: Subject, table: Table | None, task: str | None) -> None:
        self.subject, self.table, self.task = subject, table, task
        self.trace = Trace()
        self.failures: list[FirstCall] = []

    def over(self, ways: list[list[Interface]]) -> FirstCall | None:
        found = None
        for shape in self._shapes():
            for interfaces in ways:
                calls = [
                    self.attempt(interface, shape) for interface in interfaces if _allows(interface, shape)
                ]
                working = [call for call in calls if call and not call.fault]
                # One that needs no weights shows whose convention for "no weights" was meant.
                working = [call for call in working if not call.objective.needs_weights] or working
                if working and (not found or not self._ignores_scores(working[0])):
                    found = replace(working[0], others=[call.objective.interface for call in working[1:]])
                    # A softmax over one output is constant: look on for more.
                    if shape.outputs > 1 or not self._ignores_scores(found):
                        return found
        return found

    def attempt(self, interface: Interface, shape: Task, whole: Rows | None = None) -> FirstCall | None:
        call = self._once(interface, shape, whole, weighted=False)
        if "group" in interface.asked and not shape.grouped and not whole:
            grouped = self.attempt(interface, replace(shape, grouped=True))
            if call.fault or (
                grouped and not grouped.fault and self.subject.hints.wired <= self.subject.hints.grouped
            ):
                return grouped
        if call.fault and interface.takes_weights:
            weighted = self._once(interface, call.shape, whole, weighted=True)
            if not weighted.fault:
                return replace(weighted, fault_without_weights=call.fault)
            call = weighted if _depth(weighted) > _depth(call) else call
        if call.fault:
            self.failures.append(call)
        return call

    def _once(self, interface: Interface, shape: Task, whole: Rows | None, *, weighted: bool) -> FirstCall:
        rows = whole or synthetic.generate(shape, 0, size=ROWS).rows
        rng = np.random.default_rng(0)
        if weighted and rows.weights is None:
            rows = replace(rows, weights=synthetic.random_weights(shape, len(rows), rng))
        scores = single(rng.uniform(0.2, 0.8, (len(rows), shape.outputs)))
        objective = Objective(interface, self.subject.pulse, needs_weights=weighted, fixed_rows=bool(whole))
        call = FirstCall(objective, [], shape, scores, rows, self.trace)
        try:
            with traced(self.subject.is_own_file, self.trace, len(rows)):
                objective(scores, rows, real=True)
        except CallFault as fault:
            call.fault = fault
        return call

    def _ignores_scores(self, call: FirstCall) -> bool:
        low, high = (call.objective.gradient(call.scores + shift, call.rows) for shift in (-9.0, 9.0))
        return (
            bool(np.allclose(low, high, rtol=1e-6, atol=0))
            and call.shape.outputs == 1
            and not call.shape.grouped
            and bool(np.allclose(low, call.objective.gradient(call.scores[::-1], call.rows)))
        )

    def _shapes(self) -> Iterator[Task]:
        hints = self.subject.hints
        grouped = self.task == "ranking"
        for outputs in self._output_counts():
            kinds = [Task("binary"), Task("positive"), Task("bounded", low=0.1, high=0.9), Task("signs")]
            if outputs > 1:
                kinds = [
                    Task("classes"),
                    Task("binary", columns=True),
                    *kinds[1:3],
                    Task("positive", columns=True),
                ]
                wants_columns = self.task == "multi-output" or hints.estimator == "regressor"
                if self.table:
                    kinds = [kind for kind in kinds if kind.columns == (self.table.rows.labels.ndim > 1)]
                elif wants_columns or _is_multi_target(self.subject.target):
                    kinds.sort(key=lambda kind: not kind.columns)
                elif "num_class" in hints.params or self.task in ("multiclass", "distributional"):
                    kinds = [kind for kind in kinds if not kind.columns]
            yield from (replace(kind, outputs=outputs, grouped=grouped) for kind in kinds)

    def _output_counts(self) -> Iterator[int]:
        labels = self.table.rows.labels if self.table else None
        if labels is not None and labels.ndim > 1:
            yield labels.shape[1]
            return
        is_multi = self.task in ("multiclass", "multi-output", "distributional")
        if self.subject.hints.outputs and (self.subject.hints.outputs > 1 or not is_multi):
            yield self.subject.hints.outputs
            return
        if self.task and not is_multi:
            yield 1
            return
        classes = [] if labels is None else [len(np.unique(labels))]
        yield from [] if is_multi else [1]
        # By now a failed call has shown the objective's own numbers.
        own = [*self.trace.lengths.values(), *(v for v in self.trace.settings.values() if isinstance(v, int))]
        counts = [*classes, *own, 3, 2, *range(4, 11), *(int(x) for x in self.trace.constants if x % 1 == 0)]
        yield from (count for count in dict.fromkeys(counts) if 2 <= count <= 200)


def first_call(
    subject: Subject, table: Table | None, task: str | None, forced: str | None, real_data: RealData
) -> FirstCall:
    """The first way that works, or else the failure that got furthest, with its `fault` set."""
    ways = interfaces_for(subject.target, subject.hints, forced)
    if not subject.hints.wired:
        require_arguments(ways[0][0])
    search = _Search(subject, table, task)
    found = _on_whole_table(search, ways) if table and _holds_rows(search, ways, table) else None
    found = found or search.over(ways) or _with_real_data(search, ways, real_data)
    if found:
        found.objective.settings, found.objective.constants = search.trace.settings, search.trace.constants
        return found
    if not search.failures:
        raise Unavailable(f"another task than {task or 'that of these labels'}: its interface cannot take it")
    worst = max(search.failures, key=_depth)
    _refuse_if_not_its_fault(search, worst)
    return worst


def _allows(interface: Interface, shape: Task) -> bool:
    if isinstance(interface, CatBoostRange | CatBoostMulti):
        if _is_multi_target(interface.target) and not shape.columns:
            return False
        return (shape.outputs > 1) == isinstance(interface, CatBoostMulti)
    return not (shape.columns and interface.engine == "lightgbm")


def _is_multi_target(target: Any) -> bool:
    return any(base.__name__ == "MultiTargetCustomObjective" for base in type(target).__mro__)


def _depth(call: FirstCall) -> tuple[int, ...]:
    """How far a failed call got: to its return, or else to which line."""
    if isinstance(call.fault, BadReturn):
        return (2 + call.fault.shape_fits,)
    lines = []
    frame = call.fault.error.__traceback__ if isinstance(call.fault, Raised) else None
    while frame:
        if not frame.tb_frame.f_globals.get("__name__", "").startswith("gbcheck."):
            lines.append(frame.tb_lineno)
        frame = frame.tb_next
    return (1, *lines[:2])


def _holds_rows(search: _Search, ways: list[list[Interface]], table: Table) -> bool:
    for interfaces in ways:
        search._once(
            interfaces[0],
            Task("positive", outputs=1 + isinstance(interfaces[0], CatBoostMulti)),
            None,
            weighted=False,
        )
    reads_features = any("features" in interfaces[0].asked for interfaces in ways)
    return not reads_features and len(table.rows) in search.trace.lengths.values()


def _on_whole_table(search: _Search, ways: list[list[Interface]]) -> FirstCall | None:
    assert search.table is not None
    rows = search.table.rows
    for outputs in search._output_counts():
        shape = Task("real", outputs=outputs, columns=rows.labels.ndim > 1, grouped=rows.groups is not None)
        for interfaces in ways:
            calls = [
                search.attempt(interface, shape, rows)
                for interface in interfaces
                if _allows(interface, shape)
            ]
            if working := [call for call in calls if call and not call.fault]:
                return replace(working[0], others=[call.objective.interface for call in working[1:]])
    return None


def _with_real_data(search: _Search, ways: list[list[Interface]], real_data: RealData) -> FirstCall | None:
    """Before the objective is blamed, it gets a real Dataset or DMatrix."""
    natives = [interface for interfaces in ways for interface in interfaces if isinstance(interface, Native)]
    if not natives or any(isinstance(call.fault, BadReturn) for call in search.failures):
        return None
    reads_features = any("features" in native.asked for native in natives)
    if reads_features and not search.table:
        raise Unavailable("the features of its training data. Give them with --data FILE --target COLUMN")
    features = search.table.features if reads_features and search.table else None
    for native in natives:
        native.real_data = lambda rows, outputs, engine=native.engine: real_data(
            engine, rows, outputs, features
        )  # type: ignore[misc]
    search.failures = [call for call in search.failures if not isinstance(call.objective.interface, Native)]
    ways = [list(natives)]
    return _on_whole_table(search, ways) if reads_features else search.over(ways)


def _refuse_if_not_its_fault(search: _Search, worst: FirstCall) -> None:
    """An objective that fails for want of its own data is unchecked, not wrong."""
    interface = worst.objective.interface
    error = worst.fault.error if isinstance(worst.fault, Raised) else None
    if isinstance(error, ImportError):
        raise error
    if isinstance(error, FileNotFoundError):
        raise Unavailable(f"the file {error.filename}")
    if isinstance(error, AttributeError) and error.name in search.subject.attributes:
        raise Unavailable(f"the attribute `{error.name}`, which is set while the script runs")
    if "start" in interface.asked and search.subject.hints.sets_start:
        raise Unavailable("the start scores of its training data")
    empty = [
        name
        for name, value in search.trace.values.items()
        if value is None and name in search.subject.attributes
    ]
    if empty and isinstance(error, TypeError | AttributeError):
        raise Unavailable(f"the attribute `{empty[0]}`, which is set while the script runs")
    sizes = {name: size for name, size in search.trace.lengths.items() if size > 30}
    sizes |= {
        f"{size:g} rows at a time": 10 * int(size)
        for size in search.trace.constants
        if size % 1 == 0 and 2 <= size <= 500
    }
    for name, size in sizes.items():
        rows = synthetic.generate(worst.shape, 0, size=size).rows
        if not search._once(interface, worst.shape, rows, weighted=worst.objective.needs_weights).fault:
            raise Unavailable(f"the rows that belong with `{name}`. Use gbcheck.check(objective, X=X, y=y)")
