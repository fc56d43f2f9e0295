"""Lists a file's objectives from its syntax tree alone."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gbcheck import names
from gbcheck.source import selection, shapes
from gbcheck.source.candidates import Candidate, candidate_for, owner_of
from gbcheck.source.files import SourceFile
from gbcheck.source.meanings import ENTRY_METHODS, Class, Instance, Meaning, Method, name_node
from gbcheck.source.project import Project
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Ref, Scope, Step
from gbcheck.source.shapes import Likeness
from gbcheck.source.syntax import last_name, names_in
from gbcheck.source.wired import Wired


class Discovery:
    """In order of evidence: what is handed to an engine, what is built with arguments, what is defined."""

    def __init__(self, file: SourceFile) -> None:
        try:
            self.project = Project(file)
            self.module = self.project.entry
            self.resolver = Resolver(self.project)
            self.candidates = self._all()
        except RecursionError:
            raise file.too_deep() from None

    def select(self, selector: str | None) -> list[Candidate]:
        """The objectives that `FILE::selector` names."""
        if selector is None:
            return self.candidates
        return selection.select(selector, self.candidates, self.resolver)

    def likeness(self, function: Scope | None) -> Likeness:
        return shapes.likeness(function, self.resolver)

    def definition(self, function: Scope) -> Candidate | None:
        """A plain function as it stands once the rest of its block has run."""
        step = function.defined_at
        if step is None or function.owner:
            return None
        end = Step(step.scope, step.scope.end_of_block(step), ast.Pass(), step.blocks)
        return self._unwired(Ref(name_node(function.name), end), function)

    def _all(self) -> list[Candidate]:
        wired = Wired(self.resolver)
        handed_over = wired.in_module(self.module)
        found = self._with_unwired(handed_over)
        is_unexplained = any(not (c.site and c.site.engine) for c in found)
        if is_unexplained and (more := wired.through_imports()):
            found = self._with_unwired(handed_over + more)
        found = self._with_unresolved(self._without_helpers(found), wired.unresolved)
        return sorted(found, key=lambda c: (c.place.file, c.place.cell or 0, c.place.line))

    def _with_unwired(self, wired: list[Candidate]) -> list[Candidate]:
        found = self._unique(wired)
        known = {self._code(candidate) for candidate in found}
        found += self._unique(made for made in self._made() if self._code(made) not in known)
        covered = {(c.function, self._owner(c)) for c in found}
        covered |= {(made, None) for c in wired if c.function for made in self.resolver.products(c.function)}
        return found + [c for c in self._defined() if (c.function, self._owner(c)) not in covered]

    def _code(self, candidate: Candidate) -> object:
        return candidate.function or self.resolver.meaning(candidate.ref)

    def _owner(self, candidate: Candidate) -> Class | None:
        return owner_of(self.resolver.meaning(candidate.ref))

    def _unique(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Without repeats of the same objective with the same arguments for the same engine."""
        seen: dict[object, Candidate] = {}
        for candidate in candidates:
            origin, site = self.resolver.origin(candidate.ref), candidate.site
            use = (site.engine, site.estimator is None, site.key) if site else None
            values = frozenset(self._value_of(name, origin.step) for name in names_in(origin.expr))
            key = (candidate.function, ast.dump(origin.expr), values, candidate.method, use)
            seen.setdefault(key, candidate)
        known = {c.function for c in seen.values() if c.site and c.site.engine}
        return [c for c in seen.values() if not (c.site and not c.site.engine and c.function in known)]

    def _value_of(self, name: str, step: Step) -> str:
        return ast.dump(self.resolver.origin(Ref(name_node(name), step)).expr)

    def _without_helpers(self, found: list[Candidate]) -> list[Candidate]:
        is_sure, functions = any(not c.weak for c in found), {c.function for c in found}
        return [
            candidate
            for candidate in found
            if candidate.site
            or not (
                candidate.weak
                and is_sure
                and not _is_peer(candidate)
                or self._is_helper(candidate, functions)
            )
        ]

    def _is_helper(self, candidate: Candidate, objectives: set[Scope | None]) -> bool:
        """Whether it is only a part of other code: its result is used, and it cannot stand alone."""
        function = candidate.function
        callers = self.resolver.callers(function) if function else []
        is_built = isinstance(candidate.ref.expr, ast.Lambda | ast.Call) and not candidate.method
        if not function or not callers or is_built:
            return False
        is_inner = any(call.step.scope in objectives or self.likeness(call.step.scope) for call in callers)
        stands_alone = shapes.takes_dataset(function) and shapes.required_count(function) == 2
        is_private = function.name.startswith("_") or function.owner is not None
        return candidate.weak or is_inner and (is_private or not stands_alone)

    def _with_unresolved(self, found: list[Candidate], unresolved: list[Candidate]) -> list[Candidate]:
        """A call site that takes its objective from a registry gives the file's own one its arguments."""
        unwired = [candidate for candidate in found if not candidate.site]
        if not unwired or not unresolved:
            return found
        first, wired = unwired[0], [candidate for candidate in found if candidate.site]
        if len(unwired) == 1:
            return wired + [
                replace(first, ref=used.ref, site=used.site, method=None, weak=False, fallback=first)
                for used in self._unique(unresolved)
            ]
        ready = [candidate for candidate in unwired if not self._needs_arguments(candidate)]
        return wired + ready + [replace(used, fallback=first) for used in self._unique(unresolved)]

    def _needs_arguments(self, candidate: Candidate) -> bool:
        if owner := self._owner(candidate):
            maker = self.resolver.methods(owner).get("__init__")
        else:
            maker = candidate.function.parent if candidate.function else None
        return bool(maker and shapes.required_count(maker) and not isinstance(candidate.ref.expr, ast.Call))

    def _made(self) -> Iterator[Candidate]:
        """Objectives that the file builds with its own arguments, but hands to no engine in sight."""
        makers = {"partial", *(f.name for f in self.module.functions), *(c.name for c in self.module.classes)}
        makers.discard("__init__")
        for step in self.module.steps:
            if (
                isinstance(step.node, ast.ClassDef)
                or self.likeness(step.scope)
                or self.likeness(step.scope.parent)
            ):
                continue
            parts: set[ast.AST] = set()
            for node in step.nodes:
                is_call = isinstance(node, ast.Call) and last_name(node) in makers
                is_lambda = isinstance(node, ast.Lambda) and len(node.args.args) >= 2
                if isinstance(node, ast.expr) and (is_call or is_lambda) and node not in parts:
                    made = list(self._made_by(Ref(node, step)))
                    parts.update(ast.walk(node) if made else ())
                    yield from made

    def _made_by(self, ref: Ref) -> Iterator[Candidate]:
        meaning = self.resolver.meaning(ref)
        if isinstance(meaning, Instance):
            yield from self._of_class(meaning.of, ref)
        elif shapes.is_objective(meaning, self.resolver):
            yield self._unwired(ref, meaning)

    def _defined(self) -> Iterator[Candidate]:
        for function in self.module.functions:
            if self.likeness(function) and function.is_in_force and (candidate := self.definition(function)):
                yield candidate
        for node, step in self.module.classes.items():
            if not step.scope.replaces(node.name, step) and not self._is_abstract(Class(node, step)):
                yield from self._of_class(Class(node, step), Ref(name_node(node.name), step.scope.end))

    def _is_abstract(self, owner: Class) -> bool:
        methods = self.resolver.methods(owner)
        if not any(self.likeness(method) for method in methods.values()):
            return True
        if any(method.decorated("abstractmethod") for method in methods.values()):
            return True
        used = {
            node.attr
            for method in methods.values()
            for node in method.nodes
            if isinstance(node, ast.Attribute) and last_name(node.value) == method.receiver
        }
        if any(_is_stub(methods[name]) for name in used & set(methods)):
            return True
        is_unfinished = any(not self.resolver.stored(owner, name) for name in used - set(methods))
        return is_unfinished and bool(self.resolver.subclasses(owner))

    def _of_class(self, owner: Class, ref: Ref) -> Iterator[Candidate]:
        for name, method in self.resolver.methods(owner).items():
            if self.likeness(method) and name in ENTRY_METHODS:
                yield self._unwired(ref, Instance(owner))
            elif self.likeness(method):
                yield replace(self._unwired(ref, Method(owner, method)), method=name)

    def _unwired(self, ref: Ref, meaning: Meaning) -> Candidate:
        candidate = candidate_for(ref, meaning, self.resolver)
        return replace(candidate, weak=self.likeness(candidate.function) == Likeness.WEAK)


def _is_peer(candidate: Candidate) -> bool:
    """Whether a weak candidate still stands beside sure ones: it reads a Dataset, or is named for a loss."""
    function = candidate.function
    return (
        function is None or shapes.takes_dataset(function) or bool(names.words(candidate.name) & names.LOSS)
    )


def _is_stub(method: Scope) -> bool:
    """Nothing but a docstring, `pass`, `...` or `raise`."""
    return all(
        isinstance(step.node, ast.Pass | ast.Raise)
        or isinstance(step.node, ast.Expr)
        and isinstance(step.node.value, ast.Constant)
        for step in method.steps
    )
