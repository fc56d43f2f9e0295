"""The objectives that a file hands to an engine."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from gbcheck import names
from gbcheck.source import shapes
from gbcheck.source.callsites import CallSite, CallSites
from gbcheck.source.candidates import Candidate, candidate_for
from gbcheck.source.meanings import ENTRY_METHODS, Class, External, Instance, Meaning
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Module, Ref
from gbcheck.source.syntax import FunctionNode, last_name

# Imported names hold the names of built-in losses too.
_SETTING_WORDS = {
    "argparse",
    "os",
    "json",
    "yaml",
    "sys",
    "suggest",
    "cfg",
    "config",
    "settings",
    "name",
    "type",
}


class Wired:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.unresolved: list[Candidate] = []  # handed over, but only running the file tells what they are

    def in_module(self, module: Module) -> list[Candidate]:
        sites = _without_legacy_branches(CallSites(module, self.resolver).all())
        found = [candidate for site in sites for candidate in self._at(site)]
        suited = {candidate.function for candidate in found if _suits_its_site(candidate)}
        return [
            c for c in found if _suits_its_site(c) or not (c.function in suited and self._is_dispatched(c))
        ]

    def through_imports(self) -> list[Candidate]:
        """Those that the file passes to a training function in another of the user's files."""
        entry, unresolved = self.resolver.project.entry, list(self.unresolved)
        modules = dict.fromkeys(self.resolver.imported_module(node, step) for node, step in entry.imports)
        found = [c for module in modules if module and module is not entry for c in self.in_module(module)]
        self.unresolved = unresolved
        return [c for c in found if c.site and c.site.engine and self._comes_from(c.ref, entry)]

    def _comes_from(self, ref: Ref, module: Module) -> bool:
        return any(link.step.scope.module is module for link in self.resolver.trail(ref))

    def _is_dispatched(self, candidate: Candidate) -> bool:
        """In `if engine == "xgb": ...`, where each of several objectives takes its own branch."""
        site = candidate.site
        return bool(site and site.call and site.call.step.blocks and candidate.ref != site.objective)

    def _at(self, site: CallSite) -> Iterator[Candidate]:
        for ref in self.resolver.choices(site.objective):
            meaning = self.resolver.meaning(ref)
            if not site.engine:
                if shapes.is_objective(meaning, self.resolver):
                    yield candidate_for(ref, meaning, self.resolver, site)
            elif self._is_code(ref, meaning):
                yield candidate_for(ref, meaning, self.resolver, site)
            elif meaning is None and any(
                not isinstance(link.expr, ast.Name) for link in self.resolver.trail(ref)
            ):
                self.unresolved.append(candidate_for(ref, None, self.resolver, site))

    def _is_code(self, ref: Ref, meaning: Meaning) -> bool:
        """As opposed to the name of a built-in loss."""
        match meaning:
            case External():
                return _is_imported_objective(ref, meaning)
            case Ref(expr):
                return isinstance(expr, ast.Lambda)
            case Instance(owner) | (Class() as owner):
                return not any(last_name(base).endswith(("Enum", "str")) for base in owner.node.bases)
        function = self.resolver.function(meaning)
        if function is None or not isinstance(function.node, FunctionNode):
            return False
        is_factory = any(shapes.likeness(made, self.resolver) for made in self.resolver.products(function))
        return len(function.positional) > 1 or function.node.args.vararg is not None or is_factory


def _is_imported_objective(ref: Ref, meaning: External) -> bool:
    name, words = meaning.name.rpartition(".")[2], names.words(meaning.name)
    is_made = isinstance(ref.expr, ast.Call)
    if name.isupper() or words & _SETTING_WORDS or name == "objective" and not is_made:
        return False
    return bool(words & (names.OBJECTIVE | names.LOSS | {"losses", "objectives"}))


def _suits_its_site(candidate: Candidate) -> bool:
    site, function = candidate.site, candidate.function
    if not site or not site.engine or not function:
        return True
    if site.engine == "catboost" or function.name in ENTRY_METHODS[:2]:
        return site.engine == "catboost" and function.name in ENTRY_METHODS[:2]
    return shapes.takes_dataset(function) == (site.estimator is None)


def _without_legacy_branches(sites: list[CallSite]) -> Iterator[CallSite]:
    """`fobj=` is no fault in code that has another way for LightGBM 4."""
    has_modern_call = any(site.engine == "lightgbm" and site.key == "objective" for site in sites)
    for site in sites:
        if site.key == "fobj" and site.call and _is_tried(site.call):
            yield replace(site, key="objective")
        elif not (site.key == "fobj" and has_modern_call and site.objective.step.blocks):
            yield site


def _is_tried(call: Ref) -> bool:
    """Whether the call stands in a `try` that is ready for an unknown keyword."""
    return any(
        isinstance(node, ast.Try)
        and node.lineno < call.expr.lineno < handler.lineno
        and last_name(handler.type or node) == "TypeError"
        for node in ast.walk(call.step.scope.node)
        for handler in getattr(node, "handlers", ())
    )
