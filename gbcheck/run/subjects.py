"""Loads a job's objective, with its candidate losses and what its file says about it."""

from __future__ import annotations

import ast
import functools
import importlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gbcheck import names
from gbcheck.engines import BY_NAME
from gbcheck.findings import Place, Unavailable, UsageError
from gbcheck.hints import ENGINES, Hints
from gbcheck.objective import standard
from gbcheck.objective.interfaces import parameters_of, positional_names
from gbcheck.objective.subject import LossCandidate, Subject
from gbcheck.run.jobs import Job
from gbcheck.run.live import function_of, name_of
from gbcheck.settings import did_you_mean
from gbcheck.source import files, losses, shapes
from gbcheck.source.callsites import hints_of
from gbcheck.source.discovery import Candidate, Discovery
from gbcheck.source.files import SourceFile
from gbcheck.source.loader import Loader
from gbcheck.source.missing import Missing, present
from gbcheck.source.project import is_installed
from gbcheck.source.scopes import FunctionNode, Ref, Scope

_OUTPUT_KEYS = ("num_class", "num_classes", "classes_count", "num_target")
_ROUND_KEYS = (
    "num_boost_round",
    "n_estimators",
    "iterations",
    "num_iterations",
    "num_round",
    "num_rounds",
    "num_trees",
)
_OURS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")


@dataclass
class Loaded:
    subject: Subject
    places: dict[str, Place] = field(default_factory=dict)  # by what a finding is about
    span: list[Place] = field(default_factory=list)  # the lines on which an `ignore` comment counts
    weak: bool = False


def from_source(job: Job, discovery: Discovery, candidate: Candidate, loader: Loader) -> Loaded:
    made = loader.evaluate(candidate.ref)
    if candidate.fallback and type(made) in (Missing, str, type(None)):
        return from_source(job, discovery, candidate.fallback, loader)
    hints = _hints(discovery, candidate, loader)
    made = present(made)
    is_handed_over = candidate.site is not None and candidate.site.objective.step is candidate.ref.step
    hints.is_class = inspect.isclass(made) and is_handed_over and hints.wired and not candidate.method
    target = _made_callable(made, candidate.method, job.options.arguments, loader.call)
    candidate = replace(candidate, function=candidate.function or _scope_of(function_of(target), discovery))
    expression = ast.unparse(candidate.ref.expr) + "()" * (
        target is not made and not inspect.ismethod(target) or inspect.isclass(made)
    )
    subject = Subject(
        target, candidate.name, expression + (f".{candidate.method}" if candidate.method else ""), hints
    )
    subject.is_own_file = lambda path: path in discovery.project.modules
    subject.attributes = losses.late_attributes(discovery)

    def loaded(ref: Ref) -> Callable[[], Any]:
        return lambda: _made_loss(present(loader.evaluate(ref)), loader.call)

    alone = len({other.function for other in discovery.candidates}) <= 1
    if job.options.loss:
        _name_loss(subject, job.options.loss, lambda text: loaded(discovery.expression(text)))
    else:
        found = [
            LossCandidate(name, loaded(ref), alone=alone, **evidence)
            for name, ref, evidence in losses.near(discovery, candidate)
        ]
        subject.losses = [
            *(c for c in found if c.at_call_site),
            *_own_methods(target, alone),
            *(c for c in found if not c.at_call_site),
        ]
    return _placed(Loaded(subject, weak=candidate.weak), discovery, candidate)


def from_object(job: Job) -> Loaded:
    """An objective that is already alive, or that comes from an installed package."""
    loss = None
    if job.module:
        namespace = vars(importlib.import_module(job.module))
        made = _evaluated(job.selector or "", namespace)
    else:
        made, loss = pickle.loads(job.live) if isinstance(job.live, bytes) else job.live
        namespace = getattr(function_of(made), "__globals__", {})
    method = (
        made.__name__
        if job.module and inspect.isfunction(made) and positional_names(made)[:1] == ["self"]
        else None
    )
    made = _evaluated((job.selector or "").rpartition(".")[0], namespace) if method else made
    target = _made_callable(made, method, job.options.arguments, _call)
    subject = Subject(
        target,
        job.name,
        job.selector or (job.name if job.name.isidentifier() and inspect.isfunction(made) else "objective"),
    )
    home = os.path.dirname(job.place.file) if job.module else None
    package = os.path.dirname(
        getattr(sys.modules.get((job.module or "").partition(".")[0]), "__file__", None) or home or "\0"
    )
    subject.is_own_file = lambda path: (
        not path.startswith((_OURS, "<frozen"))
        and (not is_installed(path) or bool(job.module) and path.startswith(package))
    )
    if loss is not None:
        subject.losses = [LossCandidate(name_of(loss), lambda: _made_loss(loss, _call), named_by_user=True)]
    elif job.options.loss:
        _name_loss(
            subject,
            job.options.loss,
            lambda text: functools.partial(_made_loss, _evaluated(text, namespace), _call),
        )
    else:
        subject.losses = list(_own_methods(target, True))
    return _with_source(Loaded(subject), function_of(target))


def _with_source(loaded: Loaded, function: Any) -> Loaded:
    """Adds the lines of a live function, and the engine that its annotations name."""
    annotations = " ".join(map(str, getattr(function, "__annotations__", {}).values()))
    loaded.subject.hints.engines = tuple(
        e for e, kind in (("lightgbm", "Dataset"), ("xgboost", "DMatrix")) if kind in annotations
    )
    code = getattr(function, "__code__", None)
    if code is None or not os.path.isfile(code.co_filename):
        return loaded
    try:
        discovery = Discovery(files.read(code.co_filename))
    except UsageError:
        return loaded
    scope = _scope_of(function, discovery)
    return (
        _placed(loaded, discovery, Candidate("", Ref(ast.Constant(0), scope.end), scope)) if scope else loaded
    )


def _scope_of(function: Any, discovery: Discovery) -> Scope | None:
    code = getattr(function, "__code__", None)
    module = discovery.project.modules.get(code.co_filename) if code else None
    for scope in module.functions if code and module else ():
        if code and scope.name == code.co_name and scope.first_line == code.co_firstlineno:
            return scope
    return None


def _placed(loaded: Loaded, discovery: Discovery, candidate: Candidate) -> Loaded:
    def place(ref: Ref) -> Place:
        return ref.step.scope.module.file.place(ref.expr.lineno)

    function = candidate.function
    if candidate.site:
        loaded.places["call"] = place(candidate.site.objective)
    if function and isinstance(function.node, FunctionNode):
        loaded.places["objective"] = candidate.place
        loaded.places |= {
            about: place(ref) for about, ref in shapes.derivative_lines(function, discovery.resolver).items()
        }
        first = function.first_line
        lines = [*range(max(first - 1, 1), (function.node.end_lineno or first) + 1)]
        lines += [function.owner.lineno] if function.owner else []
        loaded.span = [function.module.file.place(line) for line in lines]
        if loaded.span[0].line < first and not loaded.span[0].source.lstrip().startswith("#"):
            del loaded.span[0]
    return loaded


def _hints(discovery: Discovery, candidate: Candidate, loader: Loader) -> Hints:
    site = candidate.site
    hints = hints_of(discovery.module, site)
    if not hints.wired and candidate.function:
        words = names.words(candidate.name)
        named = [
            engine
            for engine, marks in (("lightgbm", {"lgb", "lgbm", "lightgbm"}), ("xgboost", {"xgb", "xgboost"}))
            if words & marks
        ]
        annotated = shapes.annotated_engine(candidate.function)
        mentioned = losses.engines_mentioned(discovery.module.file.text)
        hints.engines = (annotated,) if annotated else tuple(named) or hints.engines or mentioned
    wanted = {
        *_OUTPUT_KEYS,
        *_ROUND_KEYS,
        "base_score",
        "objective",
        *(name for engine in ENGINES for name in BY_NAME[engine].SPEC.aliases),
    }
    turns, assumed, repeatable = loader.turns, list(loader.assumed), loader.repeatable
    for key, ref in site.options.items() if site else ():
        if key in wanted and ref is not (site and site.objective) and "suggest_" not in ast.unparse(ref.expr):
            value = loader.evaluate(ref)
            if type(value) in (int, float, str):
                hints.params[key] = value
    # Only the objective's own values are worth checking once each.
    loader.turns, loader.assumed = turns, assumed
    loader.repeatable = repeatable and loader.repeatable
    hints.rounds = next((value for key in _ROUND_KEYS if type(value := hints.params.get(key)) is int), None)
    hints.outputs = next(
        (value for key in _OUTPUT_KEYS if type(value := hints.params.get(key)) is int and 0 < value <= 1000),
        None,
    )
    is_single = (
        hints.engines == ("lightgbm",) and hints.options is not None and not hints.options & set(_OUTPUT_KEYS)
    )
    if is_single and hints.estimator != "classifier":
        hints.outputs = 1
    return hints


def _call(maker: Any, **arguments: Any) -> Any:
    try:
        return maker(**arguments)
    except TypeError as error:
        raise Unavailable(f"arguments: {error}") from None


def _is_factory(value: Any) -> bool:
    code = getattr(function_of(value), "__code__", None) if inspect.isroutine(value) else None
    if code is None:
        return False
    roles = {names.role(name) for name in positional_names(value)[:2]}
    takes_rows = len(positional_names(value)) >= 2 and bool(roles & {"label", "score", "dataset"})
    makes = any(
        inspect.iscode(constant) and not constant.co_name.endswith(("comp>", "expr>"))
        for constant in code.co_consts
    )
    has_few = len(positional_names(value)) < 2 and not code.co_flags & inspect.CO_VARARGS
    returns_pair = "get_label" in code.co_names
    return (
        not takes_rows
        and not returns_pair
        and (
            makes
            or has_few
            and bool(set(code.co_names) & {"partial"} or any(n[:1].isupper() for n in code.co_names))
            and not positional_names(value)
        )
    )


def _made_callable(
    value: Any, method: str | None, arguments: dict[str, Any], call: Callable[..., Any]
) -> Any:
    """The objective itself, from a class or factory that makes it, with the arguments from the settings."""
    is_static = method and inspect.isclass(value) and positional_names(getattr(value, method))[:1] != ["self"]
    if not is_static and (inspect.isclass(value) or not method and _is_factory(value)):
        value, arguments = present(call(value, **arguments)), {}
        value = value[0] if isinstance(value, tuple) and value else value
    if method:
        value = present(getattr(value, method))
    if arguments and not inspect.isroutine(value) and not isinstance(value, functools.partial):
        vars(value).update(arguments)
    elif arguments:
        value = functools.partial(value, **arguments)
    return value


def _made_loss(value: Any, call: Callable[..., Any]) -> Any:
    made = present(call(value)) if inspect.isclass(value) or _is_factory(value) else value
    return made[-1] if isinstance(made, tuple | list) and made else made


def _own_methods(target: Any, alone: bool) -> Iterator[LossCandidate]:
    """The methods of the objective's own object that may be its loss."""
    while isinstance(target, functools.partial):
        target = target.func
    owner = getattr(target, "__self__", None if inspect.isroutine(target) else target)
    for name in dir(type(owner)) if owner is not None and not inspect.isclass(owner) else ():
        words, member = names.words(name), inspect.getattr_static(owner, name, None)
        is_named = words & (names.LOSS | names.METRIC) or name == "__call__"
        if not is_named or words & (names.COUNTING | names.OBJECTIVE) or isinstance(member, property):
            continue
        method = owner if name == "evaluate" and hasattr(owner, "get_final_error") else getattr(owner, name)
        if (
            callable(method)
            and function_of(method) is not function_of(target)
            and parameters_of(method)
            or method is owner
        ):
            yield LossCandidate(
                f"{type(owner).__name__}.{name}", lambda method=method: method, sibling=True, alone=alone
            )  # type: ignore[misc]


def _name_loss(subject: Subject, text: str, find: Callable[[str], Callable[[], Any]]) -> None:
    """`--loss`: a method of the objective's object, a name in its file, or a standard loss."""
    owner = getattr(subject.target, "__self__", subject.target)
    head, _, member = text.rpartition(".")
    if (
        hasattr(owner, member)
        and head in ("", *(base.__name__ for base in type(owner).__mro__))
        and not inspect.isroutine(owner)
    ):
        subject.losses = [LossCandidate(text, lambda: getattr(owner, member), named_by_user=True)]
        return
    name = standard.standard_name(text)
    try:
        load = find(text)
        if name and (text == subject.name or function_of(load()) is function_of(subject.target)):
            raise UsageError("it names the objective")
        subject.losses = [LossCandidate(text, load, named_by_user=True, at_call_site="(" in text)]
    except UsageError as error:
        if not name:
            hint = (
                ""
                if "did you mean" in str(error)
                else did_you_mean(text, standard.NAMES)
                or f". The standard ones are {', '.join(standard.NAMES)}"
            )
            raise UsageError(f"--loss: `{text}` is no standard loss, and {error}{hint}") from None
        subject.standard_loss = name


def _evaluated(text: str, namespace: dict[str, Any]) -> Any:
    try:
        return eval(text, dict(namespace))
    except NameError as error:
        raise UsageError(
            f"{namespace.get('__name__', 'its module')} defines no `{error.name}`{did_you_mean(error.name or '', namespace)}"
        ) from None
    except Exception as error:
        raise UsageError(f"`{text}` raised {type(error).__name__}: {error}") from None


def source_of(path: str, known: dict[str, SourceFile]) -> SourceFile | None:
    try:
        return known.get(path) or files.read(path)
    except UsageError:
        return None
