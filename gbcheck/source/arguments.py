"""The value that a function's parameter has when the file runs it."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING, Any

from gbcheck.findings import Unavailable
from gbcheck.source.meanings import Class, name_node
from gbcheck.source.missing import Missing
from gbcheck.source.namespace import UNBOUND
from gbcheck.source.scopes import Ref, Scope
from gbcheck.source.syntax import FunctionNode, last_name

if TYPE_CHECKING:
    from gbcheck.source.loader import Loader


def value_of(loader: Loader, function: Scope, name: str) -> Any:
    assert function.defined_at and isinstance(function.node, FunctionNode)
    if name == function.receiver and function.owner:
        owner = Class(function.owner, function.defined_at)
        return _class(loader, owner) if function.decorated("classmethod") else _instance(loader, owner)
    callers, signature = loader.resolver.callers(function), function.node.args
    call = loader.choose(callers) if callers else None
    try:
        if signature.kwarg and name == signature.kwarg.arg:
            passed = _keywords(loader, call) if call else {}
            return {key: value for key, value in passed.items() if key not in function.parameters}
        if signature.vararg and name == signature.vararg.arg:
            return tuple(_positional(loader, call)[len(function.positional) :]) if call else ()
        value = _passed(loader, function, name, call) if call else UNBOUND
    except Unavailable as reason:
        return loader.missing(str(reason))
    if value is not UNBOUND:
        return value
    default = _default(function.node, name, function.parameters[name])
    return (
        loader.evaluate(Ref(default, function.defined_at))
        if default
        else loader.no_argument(function.name, name)
    )


def _passed(loader: Loader, function: Scope, name: str, call: Ref) -> Any:
    assert isinstance(call.expr, ast.Call)
    if written := loader.resolver.argument(function, name, call):
        return loader.evaluate(written)
    for keyword in call.expr.keywords:
        spread = loader.evaluate(call.to(keyword.value)) if keyword.arg is None else {}
        if type(spread) is Missing:
            return spread
        if name in spread:
            return spread[name]
    if any(isinstance(arg, ast.Starred) for arg in call.expr.args):
        return dict(zip(function.positional, _positional(loader, call), strict=False)).get(name, UNBOUND)
    return UNBOUND


def _positional(loader: Loader, call: Ref) -> list[Any]:
    values: list[Any] = []
    for arg in getattr(call.expr, "args", ()):
        is_spread = isinstance(arg, ast.Starred)
        values += loader.evaluate(call.to(arg.value)) if is_spread else [loader.evaluate(call.to(arg))]
    return values


def _keywords(loader: Loader, call: Ref) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for keyword in getattr(call.expr, "keywords", ()):
        value = loader.evaluate(call.to(keyword.value))
        values |= {keyword.arg: value} if keyword.arg else {key: value[key] for key in value}
    return values


def _default(function: FunctionNode, name: str, written: ast.expr | None) -> ast.expr | None:
    """The parameter's default, as Click and Typer declare it too."""
    if isinstance(written, ast.Call) and last_name(written) in ("Option", "Argument"):
        given = [*written.args[:1], *(k.value for k in written.keywords if k.arg == "default")]
        return next((value for value in given if getattr(value, "value", None) is not ...), None)
    for option in function.decorator_list:
        if isinstance(option, ast.Call) and last_name(option) in ("option", "argument"):
            flags = [str(getattr(arg, "value", "")).lstrip("-").replace("-", "_") for arg in option.args]
            if name in flags:
                return next((k.value for k in option.keywords if k.arg == "default"), written)
    return written


def _class(loader: Loader, owner: Class) -> Any:
    return loader.evaluate(Ref(name_node(owner.node.name), owner.step.scope.end))


def _instance(loader: Loader, owner: Class) -> Any:
    """An object of the class or a subclass: one that the file makes, or else one with default arguments."""
    resolver = loader.resolver
    family = [owner, *resolver.subclasses(owner)]
    made = [call for member in family for call in resolver.constructions(member)]
    try:
        if made:
            return loader.evaluate(loader.choose(made))
        return loader.call(_class(loader, loader.choose(family[1:] or family)))
    except Unavailable as reason:
        return loader.missing(str(reason))
