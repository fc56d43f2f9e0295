"""Follows an expression back to the code that it stands for, without running anything."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any

from gbcheck.source.containers import assigned, items_of
from gbcheck.source.effects import reads_or_trains
from gbcheck.source.files import Unreadable
from gbcheck.source.meanings import ENTRY_METHODS, Class, External, Instance, Meaning, Method, name_node
from gbcheck.source.project import Project
from gbcheck.source.scopes import Module, Ref, Scope, Step
from gbcheck.source.syntax import FunctionNode, is_literal, last_name, root_name

_MAX_HOPS = 12
_MAX_DEPTH = 36
_MAX_BRANCHES = 8
_MAX_CHOICES = 50
_MAX_MODULES = 100


class Resolver:
    def __init__(self, project: Project) -> None:
        self.project = project
        self._hops = 0
        self._meanings: dict[Ref, Meaning] = {}
        self._callers: dict[Scope, list[Ref]] = {}
        # Without these, code that forks at every step takes exponential time.
        self.sources = cache(self._sources)
        self.choices = cache(self._choices)
        self.likenesses: dict[Scope, Any] = {}  # kept for `shapes`
        self.products = cache(self._products)
        self.methods = cache(self._methods)
        self.stored = cache(self._stored)
        self.constructions = cache(self._constructions)
        self.imported_modules = cache(self._imported_modules)
        self._children = cache(self._children_in)

    def meaning(self, ref: Ref) -> Meaning:
        """What the expression is, seeing through partials, wrappers and factories."""
        if ref not in self._meanings and self._hops < _MAX_DEPTH:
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

    def _products(self, factory: Scope) -> list[Scope]:
        """The functions that a function may return."""
        found = [self.function(self.meaning(returned)) for returned in factory.returns]
        return list(dict.fromkeys(filter(None, found)))

    def earlier(self, ref: Ref) -> list[Ref]:
        """Like `sources`, but also into functions, attributes and other files."""
        match ref.expr:
            case ast.Call(func) if function := self.function(self.meaning(ref.to(func))):
                return function.returns
            case ast.Attribute(base, name):
                match self.meaning(ref.to(base)):
                    case Module() as module:
                        return [Ref(name_node(name), module.top.end)]
                    case Instance(owner) | (Class() as owner):
                        getter = self.methods(owner).get(name)
                        return getter.returns if getter else self.stored(owner, name)
        if sources := self.sources(ref):
            return sources
        known = self.meaning(ref)
        return [known] if isinstance(known, Ref) and known != ref else []

    def trail(self, ref: Ref) -> list[Ref]:
        """The expression, and those that it leads back to while there is only one."""
        found = [ref]
        while len(found) < _MAX_HOPS and isinstance(found[-1].expr, ast.Name | ast.Attribute):
            is_name = isinstance(found[-1].expr, ast.Name)
            sources = self.sources(found[-1]) if is_name else self.earlier(found[-1])
            sources = [source for source in sources if len(sources) == 1 or not is_literal(source.expr, None)]
            if len(sources) != 1 or not is_name and isinstance(self.meaning(found[-1]), Method | Scope):
                break
            found += sources
        return found

    def origin(self, ref: Ref) -> Ref:
        return self.trail(ref)[-1]

    def lineage(self, owner: Class) -> list[Class]:
        """The class and its bases in the user's own files, nearest first."""
        found = [owner]
        for known in found:
            bases = [self.meaning(Ref(base, known.step)) for base in known.node.bases]
            found += [base for base in bases if isinstance(base, Class) and base not in found]
        return found

    def subclasses(self, owner: Class) -> list[Class]:
        """Those in its own file and in the file being checked."""
        modules = dict.fromkeys([owner.step.scope.module, self.project.entry])
        return [child for module in modules for child in self._children(module).get(owner, ())]

    def _children_in(self, module: Module) -> dict[Class, list[Class]]:
        children: dict[Class, list[Class]] = {}
        for node, step in module.classes.items():
            for base in self.lineage(Class(node, step))[1:]:
                children.setdefault(base, []).append(Class(node, step))
        return children

    def _methods(self, owner: Class) -> dict[str, Scope]:
        return {
            member.name: known.step.scope.module.scopes[member]
            for known in reversed(self.lineage(owner))
            for member in known.node.body
            if isinstance(member, FunctionNode)
        }

    def _constructions(self, owner: Class) -> list[Ref]:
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

    def _choices(self, ref: Ref, hops: int = _MAX_HOPS) -> list[Ref]:
        """One expression for each thing that `ref` may be: each branch, list item or caller's argument."""
        sources = self.sources(ref) if hops > 0 else []
        # A fork costs more than a plain hop, which bounds the search.
        found = [choice for source in sources for choice in self.choices(source, hops - min(len(sources), 5))]
        return list(dict.fromkeys(found))[:_MAX_CHOICES] if len(found) > 1 else [ref]

    def _sources(self, ref: Ref) -> list[Ref]:
        """The expressions that `ref` takes its value from, one hop back."""
        match ref.expr:
            case ast.IfExp(_, body, orelse):
                return [ref.to(body), ref.to(orelse)]
            case ast.BoolOp(ast.Or(), values):
                return [ref.to(value) for value in values]
            case ast.Subscript(container, key) | ast.Call(ast.Attribute(container, "get"), [key, *_]):
                items = items_of(self, ref.to(container))
                chosen = self.meaning(ref.to(key))
                if (
                    isinstance(chosen, Ref)
                    and isinstance(chosen.expr, ast.Constant)
                    and not self._varies(ref.to(key))
                ):
                    return [item for name, item in items if name in (chosen.expr.value, None)]
                return [item for _, item in items]
            case ast.Name(name):
                return self._name_sources(name, ref.step)
        return []

    def binding(self, name: str, step: Step) -> Step | Scope | None:
        """The step that binds a name, or the function whose parameter it is."""
        scope: Scope | None = step.scope
        while scope:
            binder = None if name in scope.globals else next(scope.binders_before(name, step), None)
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
        found = assigned(self, name, binding)
        # A name set in one branch of an `if` may as well hold what an earlier branch gave it.
        at = step if step.scope is binding.scope else binding.scope.end
        for earlier in itertools.islice(binding.scope.binders_before(name, at), 1, _MAX_BRANCHES):
            if set(binding.blocks) <= set(step.blocks):
                break
            found, binding = found + assigned(self, name, earlier), earlier
        return found

    def _meaning(self, ref: Ref) -> Meaning:
        match ref.expr:
            case ast.Name(name):
                return self._name(name, ref.step)
            case ast.Attribute(base, name):
                return self._attribute(self.meaning(ref.to(base)), name)
            case ast.Lambda(_, ast.Call(func)):
                inner = self.meaning(ref.to(func))
                return inner if self.function(inner) else ref
            case ast.Call(func) if last_name(func) not in ("dict", "get"):
                return self._result(ref, self.meaning(ref.to(func)))
            case ast.Call(ast.Attribute(_, "get") as func) if isinstance(
                callee := self.meaning(ref.to(func)), Method | Scope
            ):
                return self._result(ref, callee)
        return self._likeliest(self.sources(ref)) if self.sources(ref) else ref

    def _likeliest(self, refs: list[Ref]) -> Meaning:
        """Of several values, code rather than a literal such as None or the name of a built-in loss."""
        meanings = [meaning for ref in refs[:_MAX_BRANCHES] if (meaning := self.meaning(ref))]
        literal = [isinstance(m, Ref) and isinstance(m.expr, ast.Constant) for m in meanings]
        return meanings[literal.index(False) if False in literal else 0] if meanings else None

    def _result(self, call: Ref, callee: Meaning) -> Meaning:
        assert isinstance(call.expr, ast.Call)
        if isinstance(callee, Class):
            return Instance(callee)
        function, name, args = self.function(callee), last_name(call.expr), list(map(call.to, call.expr.args))
        possible = [ref for ref in function.returns if self._may_return(ref, call)] if function else []
        returned = self._likeliest(possible)
        if returned is None and args and name not in ("len", "int", "float", "str"):
            wrapped = self.meaning(args[0])  # partial(f), njit(f), copy(params)
            if self.function(wrapped) or name in ("partial", "copy", "deepcopy"):
                return wrapped
        return returned or (callee if isinstance(callee, External) else None)

    def _may_return(self, returned: Ref, call: Ref) -> bool:
        """False where `if kind == "a": return ...` is asked for another literal."""
        for block in returned.step.blocks:
            match getattr(block.header.node, "test", None):
                case ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(value)]):
                    passed = self.argument(returned.step.scope, name, call)
                    known = (
                        self.origin(passed).expr
                        if passed and name not in returned.step.scope.binders
                        else None
                    )
                    if isinstance(known, ast.Constant) and (known.value == value) != block.taken:
                        return False
        return True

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

    def imported_module(self, node: ast.Import | ast.ImportFrom, step: Step) -> Module | None:
        """The module of the user's own that a statement imports, or imports from."""
        if isinstance(node, ast.ImportFrom):
            found = self._module(node.module or "", node.level, step.scope.module)
        else:
            found = self._module(node.names[0].name, 0, step.scope.module)
        return found if isinstance(found, Module) else None

    def _imported_modules(self) -> list[Module]:
        """The user's modules that running the file would import, and last the file itself."""
        found = [self.project.entry]
        for module in found:
            for node, step in module.imports if len(found) < _MAX_MODULES else ():
                parent = self.imported_module(node, step)
                path = parent and self.project.submodule(parent, node.names[0].name)
                reached = (parent, self._loaded(path) if path else None)
                found += [other for other in reached if isinstance(other, Module) and other not in found]
        return found[::-1]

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

    def _stored(self, owner: Class, name: str) -> list[Ref]:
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
            owner = Class(function.owner, function.defined_at)
            yield from self.constructions(owner)
            for child in self.subclasses(owner):
                init = self.methods(child)["__init__"]
                if init is function:
                    yield from self.constructions(child)
                elif self.lineage(child)[1] == owner:
                    calls = init.module.calls.get("__init__", ())
                    yield from (c for c in calls if c.step.scope is init and root_name(c.expr) == "super")
            return
        for call in self._calls_named(function.name, function.module):
            assert isinstance(call.expr, ast.Call)
            if self.function(self.meaning(call.to(call.expr.func))) is function:
                yield call
        # A function that trains may be handed on with its arguments. An objective's partial is no call.
        if any(
            reads_or_trains(node) or last_name(node).endswith(("Regressor", "Classifier"))
            for node in function.nodes
        ):
            for module in dict.fromkeys([self.project.entry, function.module]):
                deferred = module.deferred_calls.get(function.name, ())
                yield from (
                    call for call, func in deferred if self.function(self.meaning(call.to(func))) is function
                )

    def _calls_named(self, name: str, home: Module) -> list[Ref]:
        modules = dict.fromkeys([self.project.entry, home])
        return [call for module in modules for call in module.calls.get(name, ())]
