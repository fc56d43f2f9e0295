"""Follows a function's first two arguments, row by row, to what it returns."""

from __future__ import annotations

import ast
from collections import defaultdict

from gbcheck.source.meanings import External
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope, Step
from gbcheck.source.syntax import changed_objects, last_name, root_name, targets_of

REDUCTIONS = {"mean", "sum", "min", "max", "std", "var", "median", "average", "float", "int", "len", "item"}
_SUMMARIES = REDUCTIONS - {"float", "int"} | {"bincount", "histogram", "unique", "percentile", "quantile"}
_SUMMARIES |= {"corrcoef", "polyfit", "nanmean", "nanstd", "count_nonzero", "isfinite", "isnan"}
_ARRAY_LIBRARIES = {"np", "numpy", "math", "scipy", "torch", "jax", "jnp", "autograd", "tensorflow", "cupy"}
_ROW_BUILTINS = {"abs", "zip", "enumerate", "float", "int", "list", "min", "max", "pow"}


def carries_both(function: Scope, value: Ref, resolver: Resolver, *, trusts_calls: bool) -> bool:
    """Whether each row of `value` depends on that row of both inputs, as a gradient must.

    Without `trusts_calls`, a function of unknown kind is taken to summarise its arguments.
    """
    if value.step.scope is not function:
        inner = value.step.scope
        return (
            trusts_calls
            or len(inner.positional) > 1
            and carries_both(inner, value, resolver, trusts_calls=False)
        )
    if isinstance(value.expr, ast.Name) and value.expr.id in function.positional:
        return False
    flow = _Flow(function, resolver, trusts_calls)
    for step in function.steps * 2:  # twice, for what a loop carries back
        flow.follow(step)
    return len(flow.inputs(value)) == 2


class _Flow:
    def __init__(self, function: Scope, resolver: Resolver, trusts_calls: bool) -> None:
        self.resolver, self.trusts_calls = resolver, trusts_calls
        self.carried: dict[str, set[str]] = defaultdict(
            set, {name: {name} for name in function.positional[:2]}
        )

    def follow(self, step: Step) -> None:
        value = step.node.iter if isinstance(step.node, ast.For) else getattr(step.node, "value", None)
        if value is None:
            return
        targets = targets_of(step.node)
        sources = [value, *(target.slice for target in targets if isinstance(target, ast.Subscript))]
        sources += [b.header.node.test for b in step.blocks if isinstance(b.header.node, ast.If)]
        inputs = {name for source in sources for name in self.inputs(Ref(source, step))}
        if self.trusts_calls or last_name(value) in ("append", "extend"):
            targets += changed_objects(step.node)
        for target in targets:
            self.carried[root_name(target)] |= inputs

    def inputs(self, ref: Ref) -> set[str]:
        match ref.expr:
            case ast.Name(name):
                return self.carried[name]
            case ast.Attribute(_, "shape" | "size" | "dtype" | "ndim"):
                return set()
            case ast.Call() if not self.trusts_calls and not self._keeps_rows(ref):
                return set()
            case ast.Subscript(base, index) if not self.trusts_calls:
                return self.inputs(ref.to(base)) or self.inputs(ref.to(index))
        parts = [
            getattr(p, "iter", p.value if isinstance(p, ast.keyword) else p)
            for p in ast.iter_child_nodes(ref.expr)
        ]
        return {name for part in parts if isinstance(part, ast.expr) for name in self.inputs(ref.to(part))}

    def _keeps_rows(self, call: Ref) -> bool:
        assert isinstance(call.expr, ast.Call)
        func, name = call.expr.func, last_name(call.expr)
        if isinstance(func, ast.Name) and name in _ROW_BUILTINS:
            return name not in ("min", "max") or len(call.expr.args) > 1
        if name in _SUMMARIES:
            return any(keyword.arg == "axis" for keyword in call.expr.keywords)
        callee = self.resolver.meaning(call.to(func))
        if isinstance(callee, External):
            return callee.name.partition(".")[0] in _ARRAY_LIBRARIES
        if function := self.resolver.function(callee):
            return any(last_name(returned.expr) not in REDUCTIONS for returned in function.returns)
        scope = call.step.scope
        return isinstance(func, ast.Attribute) or scope.is_local(name) and name not in scope.parameters
