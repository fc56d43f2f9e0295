"""The functions near an objective that may be its loss."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gbcheck import names
from gbcheck.source import shapes
from gbcheck.source.callsites import METRIC_KEYS
from gbcheck.source.candidates import Candidate, name_of
from gbcheck.source.discovery import Discovery
from gbcheck.source.meanings import Class, External, Instance, Meaning, Method, name_node
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Module, Ref, Scope
from gbcheck.source.syntax import last_name, targets_of


class Nearby(NamedTuple):
    name: str
    ref: Ref
    meaning: Meaning
    at_call_site: bool = False
    sibling: bool = False  # in the same class or enclosing function
    taken: bool = False  # named after another objective of the file


def near(discovery: Discovery, candidate: Candidate) -> Iterator[Nearby]:
    resolver, home = discovery.resolver, candidate.function
    found = list(_at_call_site(candidate, resolver))
    for module in dict.fromkeys([discovery.module, *([home.module] if home else [])]):
        found += [*_functions(module, home, resolver), *_classes(module, home, resolver)]
    found += _imports_and_lambdas(discovery.module, resolver)
    others = {names.stem(other.name) for other in discovery.candidates if other.function is not home}
    seen: set[object] = {home}
    for loss in found:
        key = getattr(loss.meaning, "function", None) or getattr(loss.meaning, "of", loss.meaning)
        stem = names.stem(loss.name)
        if key not in seen and not names.words(loss.name) & names.COUNTING:
            seen.add(key)
            yield loss._replace(taken=bool(stem) and stem != names.stem(candidate.name) and stem in others)


def _at_call_site(candidate: Candidate, resolver: Resolver) -> Iterator[Nearby]:
    options = candidate.site.options if candidate.site else {}
    for given in (options[key] for key in METRIC_KEYS if key in options):
        for item in given.expr.elts if isinstance(given.expr, ast.List | ast.Tuple) else [given.expr]:
            ref = given.to(item)
            meaning = resolver.meaning(ref)
            is_text = isinstance(meaning, Ref) and not isinstance(meaning.expr, ast.Lambda)
            if meaning is not None and not is_text and not isinstance(meaning, External):
                yield Nearby(name_of(ref, meaning, resolver), ref, meaning, at_call_site=True)


def _functions(module: Module, home: Scope | None, resolver: Resolver) -> Iterator[Nearby]:
    enclosing = home.parent if home and home.parent and home.parent.parent else None
    for function in module.functions:
        around = function.parent
        if not around or function.owner or shapes.likeness(function, resolver) or not function.is_in_force:
            continue
        is_product = around.parent is not None and function in resolver.products(around)
        is_visible = around.parent is None or around is enclosing or is_product
        if is_visible and shapes.is_loss_like(function, resolver, around.name if is_product else ""):
            ref = Ref(name_node(function.name), around.end)
            yield Nearby(name_of(ref, function, resolver), ref, function, sibling=around is enclosing)


def _classes(module: Module, home: Scope | None, resolver: Resolver) -> Iterator[Nearby]:
    for node, step in module.classes.items():
        owner, ref = Class(node, step), Ref(name_node(node.name), step.scope.end)
        methods = resolver.methods(owner)
        made = next(iter(resolver.constructions(owner)), ref)
        if {"evaluate", "get_final_error"} <= set(methods) and home not in methods.values():
            yield Nearby(node.name, made, Instance(owner))
        elif not any(shapes.likeness(method, resolver) for method in methods.values()):
            if "__call__" in methods and shapes.is_loss_like(methods["__call__"], resolver, node.name):
                yield Nearby(node.name, made, Instance(owner))
        elif home and home in methods.values() and not home.receiver:
            yield from _static_methods(owner, ref, resolver)


def _static_methods(owner: Class, ref: Ref, resolver: Resolver) -> Iterator[Nearby]:
    for name, method in resolver.methods(owner).items():
        if (
            not method.receiver
            and not shapes.likeness(method, resolver)
            and shapes.is_loss_like(method, resolver)
        ):
            expr = ast.copy_location(ast.Attribute(ref.expr, name, ast.Load()), owner.node)
            yield Nearby(f"{owner.node.name}.{name}", ref.to(expr), Method(owner, method), sibling=True)


def _imports_and_lambdas(module: Module, resolver: Resolver) -> Iterator[Nearby]:
    for step in module.top.steps:
        match step.node:
            case ast.ImportFrom(names=[alias]) if (
                names.words(name := alias.asname or alias.name) & names.LOSS
            ):
                ref = Ref(name_node(name), module.top.end)
                meaning = resolver.meaning(ref)
                if isinstance(meaning, Scope) and shapes.is_loss_like(meaning, resolver):
                    yield Nearby(name, ref, meaning)
            case ast.Assign([target, *_], ast.Lambda() as value):
                words = names.words(last_name(target))
                if words & (names.LOSS | names.METRIC) and not words & names.OBJECTIVE:
                    yield Nearby(last_name(target), Ref(value, step), Ref(value, step))


def late_attributes(discovery: Discovery) -> frozenset[str]:
    """The attributes that the user's files set outside a constructor."""
    return frozenset(
        target.attr
        for module in discovery.project.modules.values()
        for step in module.steps
        if step.scope.name != "__init__"
        for target in targets_of(step.node)
        if isinstance(target, ast.Attribute)
    )
