"""The functions near an objective that may be its loss."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from gbcheck import names
from gbcheck.source import shapes
from gbcheck.source.callsites import METRIC_KEYS
from gbcheck.source.discovery import Candidate, Discovery
from gbcheck.source.resolve import Class, External, Instance, Method, name_node
from gbcheck.source.scopes import FunctionNode, Ref, Scope, last_name, targets_of

Found = tuple[str, Ref, dict[str, bool]]


def near(discovery: Discovery, candidate: Candidate) -> Iterator[Found]:
    """Each one's name, an expression for it, and the evidence that ties it to the objective."""
    others = [
        names.stem(other.name) for other in discovery.candidates if other.function is not candidate.function
    ]
    seen: set[object] = {candidate.function}
    for name, ref, meaning, evidence in (
        *_at_call_site(discovery, candidate),
        *_defined(discovery, candidate),
    ):
        key = getattr(meaning, "function", None) or getattr(meaning, "of", meaning)
        stem = names.stem(name)
        if key not in seen and not names.words(name) & names.COUNTING:
            seen.add(key)
            is_taken = bool(stem) and stem != names.stem(candidate.name) and stem in others
            yield name, ref, evidence | {"taken": is_taken}


def _at_call_site(
    discovery: Discovery, candidate: Candidate
) -> Iterator[tuple[str, Ref, object, dict[str, bool]]]:
    options = candidate.site.options if candidate.site else {}
    for given in (options[key] for key in METRIC_KEYS if key in options):
        for item in given.expr.elts if isinstance(given.expr, ast.List | ast.Tuple) else [given.expr]:
            ref = given.to(item)
            meaning = discovery.resolver.meaning(ref)
            is_text = isinstance(meaning, Ref) and not isinstance(meaning.expr, ast.Lambda)
            if meaning is not None and not is_text and not isinstance(meaning, External):
                yield discovery.name_of(ref, meaning), ref, meaning, {"at_call_site": True}


def _defined(
    discovery: Discovery, candidate: Candidate
) -> Iterator[tuple[str, Ref, object, dict[str, bool]]]:
    resolver, home = discovery.resolver, candidate.function
    enclosing = home.parent if home and home.parent and home.parent.parent else None
    modules = dict.fromkeys([discovery.module, *([home.module] if home else [])])
    for module in modules:
        for function in module.functions:
            step = function.defined_at
            if (
                not step
                or function.owner
                or discovery.likeness(function)
                or not discovery.is_in_force(function.name, step)
            ):
                continue
            is_product = step.scope.parent is not None and discovery.product(step.scope) is function
            is_visible = step.scope.parent is None or step.scope is enclosing or is_product
            if is_visible and shapes.is_loss_like(function, resolver, step.scope.name * is_product):
                ref = Ref(name_node(function.name), step.scope.end)
                yield discovery.name_of(ref, function), ref, function, {"sibling": step.scope is enclosing}
        for node, step in module.classes.items():
            owner = Class(node, step)
            methods, ref = resolver.methods(owner), Ref(name_node(node.name), step.scope.end)
            made = next(iter(resolver.constructions(owner)), ref)
            if {"evaluate", "get_final_error"} <= set(methods) and home not in methods.values():
                yield node.name, made, Instance(owner), {}
            elif not any(discovery.likeness(method) for method in methods.values()):
                if "__call__" in methods and shapes.is_loss_like(methods["__call__"], resolver, node.name):
                    yield node.name, made, Instance(owner), {}
            elif home in methods.values() and home and not home.receiver:
                yield from _static_methods(discovery, owner, ref)
    for step in discovery.module.top.steps:
        if (
            isinstance(step.node, ast.ImportFrom)
            and names.words(name := step.node.names[0].asname or step.node.names[0].name) & names.LOSS
        ):
            ref = Ref(name_node(name), discovery.module.top.end)
            if isinstance(meaning := resolver.meaning(ref), Scope) and shapes.is_loss_like(meaning, resolver):
                yield name, ref, meaning, {}
        elif isinstance(step.node, ast.Assign) and isinstance(step.node.value, ast.Lambda):
            name = last_name(step.node.targets[0])
            if names.words(name) & (names.LOSS | names.METRIC) and not names.words(name) & names.OBJECTIVE:
                yield name, Ref(step.node.value, step), step.node.value, {}


def _static_methods(
    discovery: Discovery, owner: Class, ref: Ref
) -> Iterator[tuple[str, Ref, object, dict[str, bool]]]:
    for name, method in discovery.resolver.methods(owner).items():
        if (
            not method.receiver
            and not discovery.likeness(method)
            and shapes.is_loss_like(method, discovery.resolver)
        ):
            expr = ast.copy_location(ast.Attribute(ref.expr, name, ast.Load()), owner.node)
            yield f"{owner.node.name}.{name}", ref.to(expr), Method(owner, method), {"sibling": True}


def late_attributes(discovery: Discovery) -> frozenset[str]:
    """The attributes that the user's files set outside a constructor."""
    return frozenset(
        target.attr
        for module in discovery.project.modules.values()
        for step in module.steps
        if not (isinstance(step.scope.node, FunctionNode) and step.scope.name == "__init__")
        for target in targets_of(step.node)
        if isinstance(target, ast.Attribute)
    )


def engines_mentioned(text: str) -> tuple[str, ...]:
    """For a file that imports no engine: those that its comments name."""
    patterns = {"lightgbm": r"light ?gbm|\blgbm?\b|\bLGBM", "xgboost": r"xgboost|\bxgb"}
    return tuple(engine for engine, pattern in patterns.items() if re.search(pattern, text, re.IGNORECASE))
