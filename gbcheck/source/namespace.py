"""Runs a file's statements on demand: a name is computed only when code that is running asks for it."""

from __future__ import annotations
import __future__

import ast
import builtins
import dis
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from gbcheck.findings import Unavailable
from gbcheck.source import effects
from gbcheck.source.changes import Change, Variable
from gbcheck.source.hooks import Hooks
from gbcheck.source.missing import Missing, known_as, present
from gbcheck.source.scopes import Ref, Scope, Step, excludes
from gbcheck.source.syntax import bound_names, last_name, names_in, targets_of

if TYPE_CHECKING:
    from gbcheck.source.loader import Loader

UNBOUND = object()
_OUTCOME = "__outcome__"  # holds the value of a bare expression, or why a statement failed


class _Builtins(dict[str, Any]):
    """Class bodies bypass a dict subclass's `__missing__` for globals, but not for builtins."""

    def __init__(self, namespace: Namespace) -> None:
        # Compiled code looks these up without `__missing__`: `np.fromfile` needs `open`, pickle the rest.
        super().__init__({name: getattr(builtins, name) for name in ("open", "iter", "getattr", "reversed")})
        self["__import__"] = namespace.loader.importer(namespace.scope.module)
        self.namespace = namespace

    def __missing__(self, name: str) -> Any:
        return self.namespace[name]


class Namespace(dict[str, Any]):
    """The globals of one scope's code.

    A statement sees names as they stand at its own line. A function called later sees them as they stand at
    `horizon`, where training starts.
    """

    def __init__(self, loader: Loader, scope: Scope, horizon: Step) -> None:
        self.loader, self.scope, self.horizon = loader, scope, horizon
        self._position = horizon
        self._outputs: dict[Step, dict[str, Any]] = {}
        self._evaluated: dict[ast.expr, Any] = {}
        self._parameters: dict[str, Any] = {}
        self._changing: dict[tuple[str, Step | None], Any] = {}
        self._running = 0
        self._fixed = {
            "__name__": loader.module_name(scope.module),
            "__file__": scope.module.file.path,
            "__builtins__": _Builtins(self),
            effects.LOADER: Hooks(loader, scope.module),
        }
        super().__init__(self._fixed)

    def __missing__(self, name: str) -> Any:
        value = self.find(name, self._position)
        if value is UNBOUND:
            value = getattr(builtins, name, UNBOUND)
        if value is UNBOUND:
            value = self.loader.undefined(name, self.scope.module)
        if not self.loader.is_loading():
            value = known_as(name, value)
        # A function that another scope calls early must not fix the value for later.
        if self._running or not self.loader.is_loading():
            self[name] = value
        return value

    def find(self, name: str, at: Step) -> Any:
        """The value of a name when a step runs, or UNBOUND."""
        if name in self.loader.given:
            return self.loader.given[name]
        value, binder = (UNBOUND, None) if name in self.scope.globals else self._bound(name, at)
        if value is UNBOUND and self.scope.parent:
            parent = self.loader.namespace(self.scope.parent)
            return parent.find(name, parent._position)
        if binder and isinstance(binder.node, ast.ImportFrom):
            value = self._since_import(value, binder.node, binder)
        if (name, binder) in self._changing:
            return self._changing[name, binder]  # asked for by the statement that is changing it
        try:
            for change in self._changes(name, binder, at):
                self._changing[name, binder] = value
                value = self.loader.namespace(change.step.scope).changed(name, value, change, at)
        finally:
            self._changing.pop((name, binder), None)
        if value is None and name in self.scope.module.set_by_functions and not self._is_cache(name):
            return self.loader.undefined(name, self.scope.module)
        return self._starred(name) if value is UNBOUND else value

    def changed(self, name: str, value: Any, change: Change, at: Step) -> Any:
        """A variable's value after one of this scope's statements has changed it."""
        if not change.rebinds and (value is UNBOUND or type(value) is Missing):
            return value
        at = at if at.scope is self.scope else self._position
        try:
            callers = [(self.loader.namespace(call.scope), call) for call in change.calls]
            is_reached = all(caller._runner(call, caller._position) for caller, call in callers)
            step = self._runner(change.step, at) if is_reached else None
            outputs = self._run(step, at) if step else {}
        except Unavailable as unknown:
            step, outputs = None, {_OUTCOME: self.loader.missing(str(unknown))}
        outcome = outputs.get(_OUTCOME)
        if type(outcome) is Missing:
            return outcome if change.rebinds else _spoiled(value, change.step, outcome)
        if (
            change.rebinds
            and step
            and isinstance(node := change.step.node, ast.Assign)
            and name not in outputs
        ):
            return self.evaluate(Ref(node.value, change.step))  # `module.name = ...`
        return outputs.get(name, value) if change.rebinds else value

    def _since_import(self, value: Any, node: ast.ImportFrom, step: Step) -> Any:
        """An imported object may have been changed since. Its own module keeps track of that."""
        module = self.loader.resolver.imported_module(node, step)
        if module is None or module is self.scope.module or node.names[0].name not in module.top.binders:
            return value
        latest = self.loader.namespace(module.top).find(node.names[0].name, module.top.end)
        return latest if type(latest) is Missing else value

    def _changes(self, name: str, binder: Step | None, at: Step) -> Iterator[Change]:
        """What has changed a variable by the time that `at` runs, in order."""
        variable, start = Variable(self.scope, name), binder.index if binder else -1
        for step, change in self.loader.changes.made_in(self.scope, variable):
            if start < step.index < at.index and not excludes(step, at):
                yield change
        if at is not self.horizon and at is not self.scope.end:
            return
        for scope in self.loader.scopes_after(self.scope):
            entries = self.loader.changes.made_in(scope, variable)
            reached = self.loader.namespace(scope)._position if entries else scope.end
            yield from (
                c for step, c in entries if step.index < reached.index and not excludes(step, reached)
            )

    def _is_cache(self, name: str) -> bool:
        """Whether each function that sets the global first tests it, and so expects it to start as None."""
        setters = [f for f in self.scope.module.functions if name in f.globals and name in f.binders]
        return all(
            any(
                name in names_in(block.header.node.test)
                for block in step.blocks
                if isinstance(block.header.node, ast.If)
            )
            for function in setters
            for step in function.binders[name]
        )

    def evaluate(self, ref: Ref) -> Any:
        if ref.expr not in self._evaluated:
            with self._at(ref.step):
                try:
                    code = self._compiled(ast.Expression(self._guarded(ref.expr)), "eval")
                    self._evaluated[ref.expr] = eval(code, self)
                except self.loader.FAILURES:
                    self._evaluated[ref.expr] = self.loader.failed(self.scope.module, ref.expr.lineno)
        return self._evaluated[ref.expr]

    def is_reached(self, step: Step) -> bool:
        try:
            return self._runner(step, self.horizon) is not None
        except Unavailable:
            return True

    def _bound(self, name: str, at: Step) -> tuple[Any, Step | None]:
        for binder in self.scope.binders_before(name, at):
            try:
                step = self._runner(binder, at)
            except Unavailable as unknown:
                if len(self.scope.binders[name]) > 1 or name in self.scope.parameters:
                    return self.loader.missing(str(unknown)), binder
                step = binder  # the only value that it can have
            if step and name in (outputs := self._run(step, at)):
                self._import_submodules(name, binder)
                return outputs[name], step if step is binder else self._last_in(step)
        if name in self.scope.parameters and name not in self._parameters:
            self._parameters[name] = self.loader.missing(f"`{name}`, which is defined in terms of itself")
            self._parameters[name] = self.loader.parameter(self.scope, name)
        return self._parameters.get(name, UNBOUND), None

    def _import_submodules(self, name: str, binder: Step) -> None:
        """`import a.b` and `import a.c` bind one name, and both count."""
        if isinstance(binder.node, ast.Import):
            for earlier in self.scope.binders_before(name, binder):
                if isinstance(earlier.node, ast.Import):
                    self._run(earlier, binder)

    def _last_in(self, loop: Step) -> Step:
        index, steps = loop.index, self.scope.steps
        while index + 1 < len(steps) and any(block.header is loop for block in steps[index + 1].blocks):
            index += 1
        return steps[index]

    def _runner(self, step: Step, at: Step) -> Step | None:
        """What to run for a step's effect: itself, the whole loop around it, or nothing if it is skipped."""
        for block in step.blocks:
            if block in at.blocks or block in self.horizon.blocks:
                continue
            if not isinstance(block.header.node, ast.If):
                return block.header if block.taken else step
            if last_name(block.header.node.test) == "TYPE_CHECKING":
                continue
            if bool(self.evaluate(Ref(block.header.node.test, block.header))) != block.taken:
                return None
        return step

    def _run(self, step: Step, at: Step) -> dict[str, Any]:
        """Runs a step once, and returns the names that it bound."""
        if step in self._outputs:
            return self._outputs[step]
        node = step.node
        inside = at.within(step) or self.horizon.within(step)
        parts = list(ast.walk(node)) if isinstance(node, ast.For | ast.While) and not inside else [node]
        names = {name for part in parts for name in bound_names(part)} | self.scope.names_bound_by(step)
        self._outputs[step] = {}
        with self._at(step):
            try:
                for statement in self._statements(node, inside):
                    exec(self._compiled(ast.Module([statement], []), "exec"), self)
                outputs = {name: self[name] for name in (*names, _OUTCOME) if name in self}
            except self.loader.FAILURES:
                outputs = dict.fromkeys(
                    (*names, _OUTCOME), self.loader.failed(self.scope.module, node.lineno)
                )
        self._outputs[step] = outputs
        return outputs

    def _statements(self, node: ast.stmt, inside: bool) -> Iterator[ast.stmt]:
        def assign(target: ast.expr, value: ast.expr) -> ast.stmt:
            return ast.copy_location(ast.Assign([target], value), node)

        match node:
            case ast.For(target, items) if inside:
                self[_OUTCOME] = self.loader.choose(present(self.evaluate(Ref(items, self._position))), node)
                yield assign(target, ast.Name(_OUTCOME, ast.Load()))
            case ast.With(items):
                yield from (
                    assign(i.optional_vars, self._guarded(i.context_expr)) for i in items if i.optional_vars
                )
            case ast.Expr(value) | ast.If(value):
                yield assign(ast.Name(_OUTCOME, ast.Store()), self._guarded(value))
            case _:
                yield self._guarded(node)

    def _starred(self, name: str) -> Any:
        for step in reversed(self.scope.binders.get("*", ())):
            node = next(node for node in step.nodes if isinstance(node, ast.ImportFrom))
            value = self.loader.starred(name, node, self.scope.module)
            if value is not UNBOUND:
                return value
        return UNBOUND

    @contextmanager
    def _at(self, step: Step) -> Iterator[None]:
        saved, position = dict(self), self._position
        self.clear()
        self.update(self._fixed)
        self._position = step
        self._running += 1
        try:
            with self.loader.guard():
                yield
        finally:
            self.clear()
            self.update(saved)
            self._position = position
            self._running -= 1

    def _guarded(self, node: ast.AST) -> Any:
        self.loader.note_use(node)
        enclosing = [*self.scope.binders, *self.scope.parameters] if self.scope.parent else []
        return effects.guarded(node, self.loader.vocabulary(self.scope.module), enclosing)

    def _compiled(self, tree: Any, mode: str) -> Any:
        # Annotations stay text, so that `data: lgb.Dataset` imports nothing.
        flags = __future__.annotations.compiler_flag
        return compile(
            ast.fix_missing_locations(tree), self.scope.module.file.path, mode, flags, dont_inherit=True
        )


def _spoiled(value: Any, step: Step, reason: Missing) -> Any:
    """The value after a statement that could not run: if possible, only what it would have set is lost."""
    has_attributes = hasattr(value, "__dict__")
    match step.node:
        case ast.Assign([ast.Subscript(_, ast.Constant(key))]) if isinstance(value, dict):
            return _without_item(value, step.node.targets[0], key, reason)
        case ast.Assign() | ast.AugAssign() | ast.AnnAssign() if has_attributes:
            stored = [target for target in targets_of(step.node) if not isinstance(target, ast.Name)]
            lost = [node.attr for t in stored for node in ast.walk(t) if isinstance(node, ast.Attribute)]
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(), method))) if has_attributes:
            code = getattr(getattr(type(value), method, None), "__code__", None)
            if code is None or isinstance(value, dict | list):
                return reason
            lost = [part.argval for part in dis.get_instructions(code) if part.opname == "STORE_ATTR"]
        case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(ast.Name(), member)))) if has_attributes:
            lost = [member]
        case ast.FunctionDef() | ast.ClassDef():
            return value  # one entry of a registry is absent; the others are sound
        case _:
            return reason
    for attribute in lost:
        if isinstance(value, type):
            setattr(value, attribute, reason)
        else:
            vars(value)[attribute] = reason
    return value


def _without_item(table: dict[Any, Any], target: ast.expr, key: object, reason: Missing) -> Any:
    """Spoils the outermost item on the way to `table[a][b]`."""
    while isinstance(target, ast.Subscript) and isinstance(target.value, ast.Subscript):
        target = target.value
        if not isinstance(target.slice, ast.Constant):
            return reason
        key = target.slice.value
    table[key] = reason
    return table
