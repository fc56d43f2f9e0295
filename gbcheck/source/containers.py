"""Takes assignments, loops and literal containers apart."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from gbcheck.source.scopes import Ref, Step
from gbcheck.source.syntax import element_of, placed

if TYPE_CHECKING:
    from gbcheck.source.resolve import Resolver


def assigned(resolver: Resolver, name: str, step: Step) -> list[Ref]:
    match step.node:
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=ast.expr() as value):
            return _unpacked(resolver, name, target, Ref(value, step))
        case ast.Try(body):
            tried = [part for part in body if isinstance(part, ast.Assign)]
            return [
                ref
                for part in tried
                for ref in _unpacked(resolver, name, part.targets[0], Ref(part.value, step))
            ]
        case ast.For(ast.Tuple(targets), ast.Call(ast.Name("zip"), columns)):
            return [
                part
                for target, column in zip(targets, columns, strict=False)
                for _, item in items_of(resolver, Ref(column, step))
                for part in _unpacked(resolver, name, target, item)
            ]
        case (
            ast.For(ast.Tuple([_, target]), ast.Call(ast.Attribute(items, "items")))
            | ast.For(ast.Tuple([_, target]), ast.Call(ast.Name("enumerate"), [items, *_]))
            | ast.For(target, ast.Call(ast.Attribute(items, "values")) | items)
        ):
            pass
        case _:
            return []
    return [
        part
        for _, item in items_of(resolver, Ref(items, step))
        for part in _unpacked(resolver, name, target, item)
    ]


def _unpacked(resolver: Resolver, name: str, target: ast.expr, value: Ref) -> list[Ref]:
    if not isinstance(target, ast.Tuple | ast.List):
        return [value] if isinstance(target, ast.Name) and target.id == name else []
    items = items_of(resolver, value)
    if len(items) != len(target.elts):
        return []
    if isinstance(value.expr, ast.Call):
        # The factory must really be called, with these arguments.
        items = [(i, value.to(_item(value.expr, i))) for i in range(len(items))]
    return [
        p
        for part, (_, item) in zip(target.elts, items, strict=True)
        for p in _unpacked(resolver, name, part, item)
    ]


def items_of(resolver: Resolver, ref: Ref) -> list[tuple[object, Ref]]:
    container = resolver.meaning(ref)
    if not isinstance(container, Ref):
        return []
    match container.expr:
        case ast.Dict(keys, values):
            return [
                (getattr(k, "value", None), container.to(v)) for k, v in zip(keys, values, strict=True) if k
            ]
        case ast.Call(ast.Name("dict"), keywords=keywords):
            return [(keyword.arg, container.to(keyword.value)) for keyword in keywords]
        case ast.List(elements) | ast.Tuple(elements):
            return [(index, container.to(element)) for index, element in enumerate(elements)]
        case ast.ListComp() | ast.DictComp() | ast.GeneratorExp():
            inner = container.step.scope.module.comprehensions.get(container.expr)
            return [(None, Ref(element_of(container.expr), inner))] if inner else []
    return []


def _item(expr: ast.expr, index: int) -> ast.expr:
    return placed(ast.Subscript(expr, ast.Constant(index), ast.Load()), expr)
