"""Tells from its text whether a function is an objective or a loss, when no call site does."""

from __future__ import annotations

import ast
from enum import IntEnum

from gbcheck import names
from gbcheck.hints import ENGINES
from gbcheck.source.effects import reads_or_trains
from gbcheck.source.resolve import ENTRY_METHODS, Resolver
from gbcheck.source.scopes import Ref, Scope, last_name, names_in, root_name, targets_of

_REDUCTIONS = {"mean", "sum", "min", "max", "std", "var", "median", "average", "float", "int", "len", "item"}
_DATASET_READS = {"get_label", "get_float_info", "label"}


class Likeness(IntEnum):
    NO = 0
    WEAK = 1  # labels and scores in, two arrays out: dropped if the file or a call says otherwise
    STRONG = 2


def objective_likeness(function: Scope, resolver: Resolver) -> Likeness:
    if function.owner and function.name in ENTRY_METHODS[:2]:
        return Likeness.STRONG if function.returns else Likeness.NO
    if len(function.positional) < 2 or function.name.startswith("test") or not function.returns:
        return Likeness.NO
    native = takes_dataset(function)
    roles = [names.role(name) for name in function.positional[:2]]
    own_words = names.words(function.name) | names.words(function.owner.name if function.owner else "")
    named = bool(own_words & {"obj", "objective", "fobj"})
    near_engine = bool(function.module.imported & set(ENGINES))
    arrays = set(roles) == {"label", "score"}
    if not (native or arrays or named or near_engine or roles[1] == "dataset" or "loss" in own_words):
        return Likeness.NO
    pair = returned_pair(function, resolver)
    if pair is None or _is_text(pair[0]) or any(reads_or_trains(node) for node in function.nodes):
        return Likeness.NO
    first, second = pair
    if _mentions(first, names.is_gradient) and _mentions(second, names.is_hessian):
        spelled = "hess" in ast.unparse(second.expr).lower()
        in_library_class = function.owner and not (
            native or named or near_engine or function.name == "__call__"
        )
        fits = native or arrays or (spelled or named) and required_count(function) == 2
        return Likeness.STRONG if fits and not in_library_class else Likeness.NO
    if _is_scalar(first) or _is_scalar(second) or not _computed_from_both(function, first):
        return Likeness.NO
    if names.words(last_name(first.expr)) & names.LOSS:
        return Likeness.NO  # (loss, gradient), for an optimiser
    if (native or arrays or near_engine and required_count(function) == 2) and named:
        return Likeness.STRONG
    hidden = (
        function.name.startswith("_")
        and function.name != "__call__"
        and function.parent is function.module.top
    )
    if hidden or not (native or arrays):
        return Likeness.NO
    return Likeness.WEAK


def is_loss_like(function: Scope, resolver: Resolver, maker: str = "") -> bool:
    own_words = names.words(function.name) | names.words(maker)
    if not function.returns or not function.positional or own_words & (names.COUNTING | names.OBJECTIVE):
        return False
    if any(reads_or_trains(node) for node in function.nodes) or function.name.startswith("test"):
        return False
    named = bool(own_words & (names.LOSS | names.METRIC))
    if len(function.positional) < 2 or names.is_residual(function.positional[0]):
        return named
    roles = {names.role(name) for name in function.positional[:2]}
    if not (named or takes_dataset(function) or roles == {"label", "score"}):
        return False
    if names.is_gradient(function.name) or names.is_hessian(function.name):
        return False
    pair = returned_pair(function, resolver)
    return pair is None or _is_text(pair[0])


def may_be_gradient(ref: Ref) -> bool:
    return not _is_text(ref) and not _is_scalar(ref)


def takes_dataset(function: Scope) -> bool:
    """Whether its second parameter is used or annotated as a Dataset or DMatrix."""
    name = function.positional[1] if len(function.positional) > 1 else None
    return bool(annotated_engine(function)) or any(
        isinstance(node, ast.Attribute) and node.attr in _DATASET_READS and last_name(node.value) == name
        for node in function.nodes
    )


def annotated_engine(function: Scope) -> str | None:
    args = getattr(function.node, "args", None)
    text = " ".join(ast.unparse(arg.annotation) for arg in (args.args if args else ()) if arg.annotation)
    found = [engine for engine, kind in (("lightgbm", "Dataset"), ("xgboost", "DMatrix")) if kind in text]
    return found[0] if len(found) == 1 else None


def returned_pair(function: Scope, resolver: Resolver, hops: int = 6) -> tuple[Ref, Ref] | None:
    """The two expressions that it returns, followed into a function that it hands the work to."""
    return next(
        (pair for returned in reversed(function.returns) if (pair := _pair(returned, resolver, hops))), None
    )


def _pair(ref: Ref, resolver: Resolver, hops: int) -> tuple[Ref, Ref] | None:
    match ref.expr if hops else None:
        case ast.Tuple([first, second]) | ast.List([first, second]):
            return ref.to(first), ref.to(second)
        case ast.Name() | ast.IfExp():
            return next(
                (pair for source in resolver.sources(ref) if (pair := _pair(source, resolver, hops - 1))),
                None,
            )
        case ast.Call(func) if inner := resolver.function(resolver.meaning(ref.to(func))):
            return returned_pair(inner, resolver, hops - 1)
    return None


def derivative_lines(function: Scope, resolver: Resolver) -> dict[str, Ref]:
    """Where the gradient and the Hessian are computed, and where they are returned."""
    lines = {"return": function.returns[-1]} if function.returns else {}
    pair = (
        _catboost_pair(function) if function.name == "calc_ders_range" else returned_pair(function, resolver)
    )
    for about, part in zip(("gradient", "hessian"), pair or (), strict=False):
        lines[about] = _formula(part)
    return lines


def _catboost_pair(function: Scope) -> tuple[Ref, Ref] | None:
    for step in reversed(function.steps):
        for node in step.nodes:
            match node:
                case ast.Tuple([one, two], ast.Load()) | ast.Call(ast.Name("zip"), [one, two]):
                    return Ref(one, step), Ref(two, step)
    return None


def _formula(ref: Ref) -> Ref:
    """The assignment behind a returned name, passing over wrappers such as `weight * grad`."""
    local = [name for name in sorted(names_in(ref.expr)) if name in ref.step.scope.binders]
    wanted = [name for name in local if names.is_gradient(name) or names.is_hessian(name)]
    if isinstance(ref.expr, ast.Name) or len(wanted) == 1:
        name = (wanted or local or [""])[0]
        scope = ref.step.scope
        stores = [s for s in scope.modifiers.get(name, ()) if isinstance(s.node, ast.Assign)]
        fresh = [s for s in scope.binders.get(name, ()) if isinstance(s.node, ast.Assign)]
        for step in stores + [
            s for s in reversed(fresh) if name not in names_in(getattr(s.node, "value", s.node))
        ]:
            return Ref(getattr(step.node, "value", ref.expr), step)
    return ref


def required_count(function: Scope) -> int:
    return sum(function.parameters[name] is None for name in function.positional)


def _mentions(ref: Ref, is_kind: names.Predicate) -> bool:
    return any(is_kind(last_name(node)) for node in ast.walk(ref.expr))


def _assigned_value(ref: Ref) -> ast.expr:
    if isinstance(ref.expr, ast.Name):
        binder = next(ref.step.scope.binders_before(ref.expr.id, ref.step), None)
        if binder and isinstance(binder.node, ast.Assign) and isinstance(binder.node.targets[0], ast.Name):
            return binder.node.value
    return ref.expr


def _is_text(ref: Ref) -> bool:
    value = _assigned_value(ref)
    literal = isinstance(value, ast.JoinedStr) or isinstance(getattr(value, "value", None), str)
    formatted = isinstance(value, ast.BinOp) and _is_text(ref.to(value.left))
    return literal or formatted or "name" in names.words(last_name(ref.expr)) or last_name(value) == "format"


def _is_scalar(ref: Ref) -> bool:
    value = _assigned_value(ref)
    match value:
        case ast.BinOp(left, _, right):
            sides = [side for side in (left, right) if not isinstance(side, ast.Constant)]
            return bool(sides) and all(not isinstance(s, ast.Name) and _is_scalar(ref.to(s)) for s in sides)
        case ast.Call(func, args, keywords):
            if last_name(func) in ("sqrt", "round") and args and not isinstance(args[0], ast.Name):
                return _is_scalar(ref.to(args[0]))
            is_metric = last_name(func).endswith(("_score", "_error"))
            return is_metric or last_name(func) in _REDUCTIONS and all(k.arg != "axis" for k in keywords)
    return False


def _computed_from_both(function: Scope, first: Ref) -> bool:
    """Whether the first returned value depends on both inputs, as a gradient must."""
    scope = first.step.scope
    if scope is not function:
        return True
    if isinstance(first.expr, ast.Name) and first.expr.id in function.positional:
        return False
    needed = names_in(first.expr)
    for step in [*reversed(scope.steps)] * 2:
        changed = {root_name(target) for target in targets_of(step.node)}
        if isinstance(step.node, ast.Expr):
            changed.add(root_name(step.node.value))
        if changed & needed:
            for source in (step, *(block.header for block in step.blocks)):
                needed |= {node.id for node in source.nodes if isinstance(node, ast.Name)}
    return set(function.positional[:2]) <= needed
