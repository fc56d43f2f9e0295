"""Follows an expression back to the code that it stands for, without running anything."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gbcheck.source.files import Unreadable
from gbcheck.source.project import Project
from gbcheck.source.scopes import FunctionNode, Module, Ref, Scope, Step, last_name

ENTRY_METHODS = ("calc_ders_range", "calc_ders_multi", "__call__")
_MAX_HOPS = 12


class Class(NamedTuple):
    node: ast.ClassDef
    step: Step


class Instance(NamedTuple):
    of: Class


class Method(NamedTuple):
    of: Class
    function: Scope


class External(NamedTuple):
    """Something imported from an installed or missing package."""

    name: str


# A Ref is an expression that leads no further, such as a literal or a lambda that does its own maths.
Meaning = Scope | Class | Instance | Method | Module | External | Ref | None


class Resolver:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._hops = 0
        self._meanings: dict[Ref, Meaning] = {}
        self._callers: dict[Scope, list[Ref]] = {}

    def meaning(self, ref: Ref) -> Meaning:
        """What the expression is, seeing through partials, wrappers and factories."""
        if ref not in self._meanings and self._hops < 3 * _MAX_HOPS:
            self._meanings[ref] = None  # ends a cycle
            self._hops += 1
            self._meanings[ref] = self._meaning(ref)
            self._hops -= 1
        return self._meanings.get(ref)

    def function(self, meaning: Meaning) -> Scope | None:
        """The function that runs when an engine calls it."""
        match meaning:
            case Scope():
                return meaning
            case Method(_, function):
                return function
            case Instance(owner) | (Class() as owner):
                methods = self.methods(owner)
                return next((methods[name] for name in ENTRY_METHODS if name in methods), None)
        return None

    def lineage(self, owner: Class) -> list[Class]:
        """The class and its bases in the user's own files, nearest first."""
        found = [owner]
        for known in found:
            bases = [self.meaning(Ref(base, known.step)) for base in known.node.bases]
            found += [base for base in bases if isinstance(base, Class) and base not in found]
        return found

    def methods(self, owner: Class) -> dict[str, Scope]:
        return {
            member.name: known.step.scope.module.scopes[member]
            for known in reversed(self.lineage(owner))
            for member in known.node.body
            if isinstance(member, FunctionNode)
        }

    def constructions(self, owner: Class) -> list[Ref]:
        """The calls that make an instance of the class."""
        calls = self._calls_named(owner.node.name, owner.step.scope.module)
        return [call for call in calls if self.meaning(call) == Instance(owner)]

    def callers(self, function: Scope) -> list[Ref]:
        if function not in self._callers:
            self._callers[function] = []  # ends a cycle
            self._callers[function] = [
                call for call in self._find_callers(function) if call.step.scope != function
            ]
        return self._callers[function]

    def argument(self, function: Scope, name: str, call: Ref) -> Ref | None:
        """What one call passes for a parameter; None if it relies on the default or on `*` and `**`."""
        assert isinstance(call.expr, ast.Call)
        for keyword in call.expr.keywords:
            if keyword.arg == name:
                return call.to(keyword.value)
        for parameter, passed in zip(function.positional, call.expr.args, strict=False):
            if isinstance(passed, ast.Starred):
                break
            if parameter == name:
                return call.to(passed)
        return None

    def choices(self, ref: Ref, hops: int = _MAX_HOPS) -> list[Ref]:
        """One expression for each thing that `ref` may be: each branch, list item or caller's argument."""
        sources = self.sources(ref) if hops > 0 else []
        # A fork costs more than a plain hop, which bounds the search.
        found = [choice for source in sources for choice in self.choices(source, hops - min(len(sources), 5))]
        return list(dict.fromkeys(found)) if len(found) > 1 else [ref]

    def sources(self, ref: Ref) -> list[Ref]:
        """The expressions that `ref` takes its value from, one hop back."""
        match ref.expr:
            case ast.IfExp(_, body, orelse):
                return [ref.to(body), ref.to(orelse)]
            case ast.BoolOp(ast.Or(), values):
                return [ref.to(value) for value in values]
            case ast.Subscript(container, key) | ast.Call(ast.Attribute(container, "get"), [key, *_]):
                items = self._items(ref.to(container))
                chosen = self.meaning(ref.to(key))
                if (
                    isinstance(chosen, Ref)
                    and isinstance(chosen.expr, ast.Constant)
                    and not self._varies(ref.to(key))
                ):
                    return [item for name, item in items if name == chosen.expr.value]
                return [item for _, item in items]
            case ast.Name(name):
                return self._name_sources(name, ref.step)
        return []

    def binding(self, name: str, step: Step) -> Step | Scope | None:
        """The step that binds a name, or the function whose parameter it is."""
        scope: Scope | None = step.scope
        while scope:
            binder = next(scope.binders_before(name, step), None)
            if binder or name in scope.parameters:
                return binder or scope
            scope = scope.parent
            step = scope.end if scope else step
        return None

    def _varies(self, ref: Ref) -> bool:
        return len(self.choices(ref, 6)) > 1

    def _name_sources(self, name: str, step: Step) -> list[Ref]:
        binding = self.binding(name, step)
        if isinstance(binding, Scope):
            default = binding.parameters[name]
            fallback = Ref(default, binding.defined_at) if default and binding.defined_at else None
            passed = [self.argument(binding, name, call) or fallback for call in self.callers(binding)]
            return list(dict.fromkeys(source for source in passed or [fallback] if source))
        if binding is None:
            return []
        found = self._assigned(name, binding)
        # A name set in one branch of an `if` may as well hold what an earlier branch gave it.
        for earlier in binding.scope.binders_before(name, binding.scope.end):
            if (
                earlier.index < binding.index
                and not set(binding.blocks) <= set(step.blocks)
                and len(found) < 8
            ):
                found, binding = found + self._assigned(name, earlier), earlier
        return found

    def _assigned(self, name: str, step: Step) -> list[Ref]:
        match step.node:
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, value=ast.expr() as value):
                return self._unpacked(name, target, Ref(value, step))
            case (
                ast.For(ast.Tuple([_, target]), ast.Call(ast.Attribute(items, "items")))
                | ast.For(ast.Tuple([_, target]), ast.Call(ast.Name("enumerate"), [items, *_]))
                | ast.For(target, ast.Call(ast.Attribute(items, "values")) | items)
            ):
                pass
            case _:
                return []
        return [
            part for _, item in self._items(Ref(items, step)) for part in self._unpacked(name, target, item)
        ]

    def _unpacked(self, name: str, target: ast.expr, value: Ref) -> list[Ref]:
        if not isinstance(target, ast.Tuple | ast.List):
            return [value] if last_name(target) == name else []
        items = self._items(value)
        if len(items) != len(target.elts):
            return []
        if isinstance(value.expr, ast.Call):
            # The factory must really be called, with these arguments.
            items = [(i, value.to(_item(value.expr, i))) for i in range(len(items))]
        return [
            p
            for part, (_, item) in zip(target.elts, items, strict=True)
            for p in self._unpacked(name, part, item)
        ]

    def _items(self, ref: Ref) -> list[tuple[object, Ref]]:
        container = self.meaning(ref)
        if not isinstance(container, Ref):
            return []
        match container.expr:
            case ast.Dict(keys, values):
                return [
                    (getattr(k, "value", None), container.to(v))
                    for k, v in zip(keys, values, strict=True)
                    if k
                ]
            case ast.Call(ast.Name("dict"), keywords=keywords):
                return [(keyword.arg, container.to(keyword.value)) for keyword in keywords]
            case ast.List(elements) | ast.Tuple(elements):
                return [(index, container.to(element)) for index, element in enumerate(elements)]
        return []

    def _meaning(self, ref: Ref) -> Meaning:
        match ref.expr:
            case ast.Name(name):
                return self._name(name, ref.step)
            case ast.Attribute(base, name):
                return self._attribute(self.meaning(ref.to(base)), name)
            case ast.Lambda(_, ast.Call(func)):
                inner = self.meaning(ref.to(func))
                return inner if self.function(inner) else ref
            case ast.Call(func, args) if last_name(func) not in ("dict", "get"):
                return self._result(
                    self.meaning(ref.to(func)), last_name(func), [ref.to(arg) for arg in args]
                )
        return self._likeliest(self.sources(ref)) if self.sources(ref) else ref

    def _likeliest(self, refs: list[Ref]) -> Meaning:
        """Of several values, code rather than a literal such as None or the name of a built-in loss."""
        meanings = [meaning for ref in refs[:8] if (meaning := self.meaning(ref))]
        literal = [isinstance(m, Ref) and isinstance(m.expr, ast.Constant) for m in meanings]
        return meanings[literal.index(False) if False in literal else 0] if meanings else None

    def _result(self, callee: Meaning, name: str, args: list[Ref]) -> Meaning:
        if isinstance(callee, Class):
            return Instance(callee)
        function = self.function(callee)
        returned = self._likeliest(function.returns) if function else None
        if returned is None and args and name not in ("len", "int", "float", "str"):
            wrapped = self.meaning(args[0])  # partial(f), njit(f), copy(params)
            if self.function(wrapped) or name in ("partial", "copy", "deepcopy"):
                return wrapped
        return returned or (callee if isinstance(callee, External) else None)

    def _name(self, name: str, step: Step) -> Meaning:
        binding = self.binding(name, step)
        if isinstance(binding, Scope) and name == binding.receiver and binding.owner and binding.defined_at:
            owner = Class(binding.owner, binding.defined_at)
            return owner if binding.decorated("classmethod") else Instance(owner)
        if binding is None:
            return self._starred(name, step.scope.module)
        if isinstance(binding, Step):
            if isinstance(binding.node, FunctionNode):
                return binding.scope.module.scopes[binding.node]
            if isinstance(binding.node, ast.ClassDef):
                return Class(binding.node, binding)
            for node in (
                binding.nodes if isinstance(binding.node, ast.Import | ast.ImportFrom | ast.Try) else ()
            ):
                if imported := self._imported(name, node, binding.scope.module):
                    return imported
        return self._likeliest(self._name_sources(name, step))

    def _starred(self, name: str, module: Module) -> Meaning:
        for step in reversed(module.top.binders.get("*", ())):
            if isinstance(step.node, ast.ImportFrom):
                found = self._attribute(self._module(step.node.module or "", step.node.level, module), name)
                if found and not isinstance(found, External):
                    return found
        return None

    def _imported(self, name: str, node: ast.AST, module: Module) -> Meaning:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom) and name == (alias.asname or alias.name):
                return self._attribute(self._module(node.module or "", node.level, module), alias.name)
            if isinstance(node, ast.Import) and name == (alias.asname or alias.name.partition(".")[0]):
                return self._module(alias.name if alias.asname else name, 0, module)
        return None

    def _module(self, name: str, level: int, importer: Module) -> Meaning:
        path = self.project.locate(name, level, importer)
        return self._loaded(path) if path else External(name)

    def _loaded(self, path: str) -> Meaning:
        try:
            return self.project.module(path)
        except Unreadable:
            return External(path)  # reported if the objective turns out to need it

    def _attribute(self, base: Meaning, name: str) -> Meaning:
        match base:
            case External(package):
                return External(f"{package}.{name}")
            case Module():
                path = self.project.submodule(base, name)
                return self.meaning(Ref(name_node(name), base.top.end)) or (
                    self._loaded(path) if path else None
                )
            case Instance(owner) | (Class() as owner):
                methods = self.methods(owner)
                if name in methods and not methods[name].decorated("property"):
                    return Method(owner, methods[name])
                return self._likeliest(methods[name].returns if name in methods else self.stored(owner, name))
        return None

    def stored(self, owner: Class, name: str) -> list[Ref]:
        """What the class body or its methods assign to an attribute."""
        in_methods = [(s.node, s) for method in self.methods(owner).values() for s in method.steps]
        in_body = [(node, known.step) for known in self.lineage(owner) for node in known.node.body]
        return [
            Ref(node.value, step)
            for statements, kind in ((in_methods, ast.Attribute), (in_body, ast.Name))
            for node, step in statements
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value
            for target in getattr(node, "targets", None) or [getattr(node, "target", None)]
            if isinstance(target, kind) and last_name(target) == name
        ]

    def _find_callers(self, function: Scope) -> Iterator[Ref]:
        if function.name == "__init__" and function.owner and function.defined_at:
            yield from self.constructions(Class(function.owner, function.defined_at))
            return
        for call in self._calls_named(function.name, function.module):
            assert isinstance(call.expr, ast.Call)
            if self.function(self.meaning(call.to(call.expr.func))) is function:
                yield call

    def _calls_named(self, name: str, home: Module) -> list[Ref]:
        return [
            call
            for module in dict.fromkeys([self.project.entry, home])
            for call in module.calls.get(name, ())
        ]


@cache
def name_node(name: str) -> ast.Name:
    """One node per name, so that looking a name up in a module is remembered and cannot loop."""
    return ast.fix_missing_locations(ast.Name(name, ast.Load()))


def _item(expr: ast.expr, index: int) -> ast.expr:
    return ast.fix_missing_locations(
        ast.copy_location(ast.Subscript(expr, ast.Constant(index), ast.Load()), expr)
    )
