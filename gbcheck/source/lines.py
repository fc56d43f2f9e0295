"""The lines of an objective that a finding points at."""

from __future__ import annotations

import ast

from gbcheck import names
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope
from gbcheck.source.shapes import returned_pair
from gbcheck.source.syntax import names_in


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
