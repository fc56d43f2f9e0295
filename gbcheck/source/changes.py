"""Finds the statements that change a variable after it is bound, in whatever function or file they stand."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from gbcheck.source import shapes, syntax
from gbcheck.source.effects import reads_or_trains
from gbcheck.source.meanings import Class, External, Method
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Module, Ref, Scope, Step
from gbcheck.source.syntax import DEFINITIONS, last_name

# These return a part of their object, so that what is added to the part is added to the whole.
_PARTS = {"add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser", "setdefault"}
_MAX_ALIASES = 8
_MAX_CALL_DEPTH = 25


class Variable(NamedTuple):
    scope: Scope
    name: str


class Change(NamedTuple):
    step: Step
    calls: tuple[Step, ...] = ()  # that lead to it, outermost first
    rebinds: bool = False  # gives the variable another object, as `global x; x = 1` does


# What a scope's steps do to each variable: the step of the scope, and the statement that does it.
_Index = dict[Variable, list[tuple[Step, Change]]]


class Changes:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self._indexes: dict[Scope, _Index] = {}
        self._depth = 0

    def made_in(self, scope: Scope, variable: Variable) -> list[tuple[Step, Change]]:
        """In order: each step of `scope` that changes the variable, with the statement to run for that."""
        return self._index(scope).get(variable, [])

    def _index(self, scope: Scope) -> _Index:
        if scope not in self._indexes and self._depth < _MAX_CALL_DEPTH:
            self._indexes[scope] = {}  # ends recursion
            self._depth += 1
            index: _Index = defaultdict(list)
            for step in scope.steps:
                # A statement that several calls reach runs once, so it counts once.
                found = {(variable, change.step): change for variable, change in self._made_by(step)}
                for (variable, _), change in found.items():
                    index[variable].append((step, change))
            self._depth -= 1
            self._indexes[scope] = index
        return self._indexes.get(scope, {})

    def _made_by(self, step: Step) -> Iterator[tuple[Variable, Change]]:
        for name in step.scope.globals & syntax.bound_names(step.node):
            yield Variable(step.scope.module.top, name), Change(step, rebinds=True)
        for target in syntax.targets_of(step.node):
            if isinstance(target, ast.Attribute) and (module := self._module(Ref(target.value, step))):
                yield Variable(module.top, target.attr), Change(step, rebinds=True)
        for changed in syntax.changed_objects(step.node):
            # `np.save(...)` and `plt.show()` use a module; they do not change it.
            if not (isinstance(step.node, ast.Expr) and self._is_library(Ref(changed, step))):
                yield from ((variable, Change(step)) for variable in self._variables(Ref(changed, step)))
        for hook in self._definition_hooks(step):
            yield from ((v, Change(step)) for v in self._index(hook) if not _is_local(v, hook))
        for decorator in getattr(step.node, "decorator_list", ()):
            method = Ref(getattr(decorator, "func", decorator), step)
            if isinstance(self.resolver.meaning(method), Method):  # `@registry.add`
                yield from ((variable, Change(step)) for variable in self._variables(method))
        for node in step.nodes:
            if isinstance(node, ast.Call) and not isinstance(step.node, DEFINITIONS):
                yield from self._made_by_call(Ref(node, step), node.func)

    def _made_by_call(self, call: Ref, func: ast.expr) -> Iterator[tuple[Variable, Change]]:
        callee = self.resolver.meaning(call.to(func))
        if not isinstance(callee, Scope | Method):
            return
        function = callee if isinstance(callee, Scope) else callee.function
        index = self._index(function)
        if not index or shapes.likeness(function, self.resolver):
            return  # an objective's own bookkeeping starts afresh in every check
        # Each call of `register("a", f)` counts. Of a function that also trains, only the change may run.
        is_run_whole = len(self.resolver.callers(function)) != 1 and not any(
            reads_or_trains(node) for node in function.nodes
        )
        for inner, entries in index.items():
            for variable in self._seen_by_caller(inner, function, call):
                for _, change in entries:
                    if is_run_whole and not change.rebinds:
                        yield variable, Change(call.step)
                    else:
                        yield variable, change._replace(calls=(call.step, *change.calls))

    def _seen_by_caller(self, variable: Variable, function: Scope, call: Ref) -> list[Variable]:
        if variable.scope is not function:
            return [variable]
        passed = self.resolver.argument(function, variable.name, call)
        return self._variables(passed) if passed and variable.name not in function.binders else []

    def _definition_hooks(self, step: Step) -> Iterator[Scope]:
        """The user's functions that run when a step defines something: decorators and `__init_subclass__`."""
        for decorator in getattr(step.node, "decorator_list", ()):
            for expr in (decorator, getattr(decorator, "func", decorator)):
                if function := self.resolver.function(self.resolver.meaning(Ref(expr, step))):
                    yield function
        if isinstance(step.node, ast.ClassDef) and step.node.bases:
            for base in self.resolver.lineage(Class(step.node, step))[1:]:
                if hook := self.resolver.methods(base).get("__init_subclass__"):
                    yield hook

    def _variables(self, ref: Ref, hops: int = _MAX_ALIASES) -> list[Variable]:
        """The variables that hold the object, or something that it is part of."""
        match ref.expr if hops else None:
            case ast.Attribute(base, name) if module := self._module(ref.to(base)):
                return self._named(name, module.top.end, hops)
            case ast.Attribute(base) | ast.Subscript(base) | ast.Call(ast.Attribute(base)):
                return self._variables(ref.to(base), hops)
            case ast.Name(name):
                return self._named(name, ref.step, hops)
        return []

    def _named(self, name: str, at: Step, hops: int) -> list[Variable]:
        binding = self.resolver.binding(name, at)
        if binding is None:
            starred = [
                self.resolver.imported_module(node, step)
                for node, step in at.scope.module.imports
                if node.names[0].name == "*"
            ]
            return [Variable(module.top, name) for module in starred if module and name in module.top.binders]
        if isinstance(binding, Scope):
            is_class = binding.decorated("classmethod") or binding.name == "__init_subclass__"
            if name == binding.receiver and is_class and binding.owner and binding.parent:
                return [Variable(binding.parent, binding.owner.name)]
            return [Variable(binding, name)]
        found = [Variable(binding.scope, name)]
        match binding.node:
            case ast.ImportFrom(names=[alias]) if module := self.resolver.imported_module(
                binding.node, binding
            ):
                return self._named(alias.name, module.top.end, hops - 1) if hops else []
            case ast.Assign([ast.Name()], value) if _is_alias(value):
                return found + self._variables(Ref(value, binding), hops - 1)
        return found

    def _module(self, ref: Ref) -> Module | None:
        meaning = self.resolver.meaning(ref) if self._is_imported(ref) else None
        return meaning if isinstance(meaning, Module) else None

    def _is_library(self, ref: Ref) -> bool:
        return self._is_imported(ref) and isinstance(self.resolver.meaning(ref), External | Module)

    def _is_imported(self, ref: Ref) -> bool:
        binding = self.resolver.binding(syntax.root_name(ref.expr), ref.step)
        return isinstance(binding, Step) and isinstance(binding.node, ast.Import | ast.ImportFrom | ast.Try)


def _is_local(variable: Variable, function: Scope) -> bool:
    return (
        variable.scope is function or variable.scope is function.parent and variable.scope.parent is not None
    )


def _is_alias(value: ast.expr) -> bool:
    while isinstance(value, ast.Attribute | ast.Subscript):
        value = value.value
    return isinstance(value, ast.Name) or isinstance(value, ast.Call) and last_name(value) in _PARTS
