"""Something in a file that may be an objective, and what to call it."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from gbcheck.findings import Place
from gbcheck.source.callsites import CallSite
from gbcheck.source.meanings import Class, Meaning, Method
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope
from gbcheck.source.syntax import FunctionNode, last_name


@dataclass
class Candidate:
    name: str
    ref: Ref  # evaluates to the objective, to a class or factory that makes it, or to the owner of `method`
    function: Scope | None
    site: CallSite | None = None
    method: str | None = None
    weak: bool = False  # dropped without a word if it cannot be called as an objective
    fallback: Candidate | None = None  # checked instead, if `ref` turns out to be no objective
    aliases: set[str] = field(default_factory=set)
    given: dict[str, Ref] = field(default_factory=dict)  # variables that the selector sets

    @property
    def place(self) -> Place:
        if self.function and isinstance(self.function.node, FunctionNode):
            return self.function.module.file.place(self.function.node.lineno)
        return self.ref.step.scope.module.file.place(self.ref.expr.lineno)


def candidate_for(ref: Ref, meaning: Meaning, resolver: Resolver, site: CallSite | None = None) -> Candidate:
    function, owner = resolver.function(meaning), owner_of(meaning)
    aliases = {last_name(ref.expr), _assigned_name(ref)}
    aliases |= {owner.node.name if owner else "", function.name if function else ""}
    return Candidate(name_of(ref, meaning, resolver), ref, function, site, aliases=aliases - {"", "partial"})


def owner_of(meaning: Meaning) -> Class | None:
    return meaning if isinstance(meaning, Class) else getattr(meaning, "of", None)


def name_of(ref: Ref, meaning: Meaning, resolver: Resolver) -> str:
    """As the user would call it: a factory's product goes by the factory's name."""
    function, owner = resolver.function(meaning), owner_of(meaning)
    if owner:
        return (
            f"{owner.node.name}.{meaning.function.name}" if isinstance(meaning, Method) else owner.node.name
        )
    if function:
        maker = function.parent
        return (
            maker.name if maker and maker.parent and resolver.products(maker) == [function] else function.name
        )
    if isinstance(ref.step.node, ast.Return) and ref.step.node.value is ref.expr:
        return ref.step.scope.name
    return last_name(ref.expr) or _assigned_name(ref) or "<lambda>"


def _assigned_name(ref: Ref) -> str:
    statement = ref.step.node
    is_assigned = isinstance(statement, ast.Assign) and statement.value is ref.expr
    return last_name(vars(statement)["targets"][0]) if is_assigned else ""
