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
from gbcheck.source.missing import Missing, present
from gbcheck.source.scopes import Block, Ref, Scope, Step, bound_names, excludes, last_name

if TYPE_CHECKING:
    from gbcheck.source.loader import Loader

UNBOUND = object()


class _Builtins(dict[str, Any]):
    """Class bodies bypass a dict subclass's `__missing__` for globals, but not for builtins."""

    def __init__(self, namespace: Namespace) -> None:
        super().__init__(__import__=namespace.loader.importer(namespace.scope.module))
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
        self._fixed = {
            "__name__": loader.module_name(scope.module),
            "__file__": scope.module.file.path,
            "__builtins__": _Builtins(self),
            effects.LOADER: loader.seen_from(scope.module),
        }
        super().__init__(self._fixed)

    def __missing__(self, name: str) -> Any:
        value = self.find(name, self._position)
        if value is UNBOUND:
            value = getattr(builtins, name, UNBOUND)
        if value is UNBOUND:
            value = self.loader.undefined(name, self.scope.module)
        self[name] = value
        return value

    def find(self, name: str, at: Step) -> Any:
        """The value of a name when a step runs, or UNBOUND."""
        value, binder = self._bound(name, at)
        if value is UNBOUND:
            parent = self.loader.namespace(self.scope.parent) if self.scope.parent else None
            return parent.find(name, parent._position) if parent else self._starred(name)
        if value is None and name in self.loader.set_by_functions(self.scope.module):
            return self.loader.undefined(name, self.scope.module)
        imported = binder is not None and isinstance(binder.node, ast.Import | ast.ImportFrom | ast.Try)
        for step in self.scope.modifiers.get(name, ()):
            in_force = (binder.index if binder else -1) < step.index < at.index and not excludes(step, at)
            # `np.save(...)` and `plt.show()` use a module; they do not change it.
            if in_force and not (imported and isinstance(step.node, ast.Expr)) and type(value) is not Missing:
                value = self._modified(name, value, step, at)
        return value

    def evaluate(self, ref: Ref) -> Any:
        if ref.expr not in self._evaluated:
            with self._at(ref.step):
                try:
                    code = self._compiled(ast.Expression(self._guarded(ref.expr)), "eval")
                    self._evaluated[ref.expr] = eval(code, self)
                except self.loader.FAILURES:
                    self._evaluated[ref.expr] = self.loader.failed(self.scope.module, ref.expr.lineno)
        return self._evaluated[ref.expr]

    def _bound(self, name: str, at: Step) -> tuple[Any, Step | None]:
        for binder in self.scope.binders_before(name, at):
            try:
                step = self._runner(binder, at)
            except Unavailable as unknown:
                if len(self.scope.binders[name]) > 1 or name in self.scope.parameters:
                    return self.loader.missing(str(unknown)), binder
                step = binder  # the only value that it can have
            if step and name in (outputs := self._run(step, at)):
                return outputs[name], step if step is binder else self._last_in(step)
        if name in self.scope.parameters and name not in self._parameters:
            self._parameters[name] = self.loader.missing(f"`{name}`, which is defined in terms of itself")
            self._parameters[name] = self.loader.parameter(self.scope, name)
        return self._parameters.get(name, UNBOUND), None

    def _last_in(self, loop: Step) -> Step:
        return next(step for step in reversed(self.scope.steps) if any(b.header is loop for b in step.blocks))

    def _runner(self, step: Step, at: Step) -> Step | None:
        """What to run for a step's effect: itself, the finished loop around it, or nothing if its branch is not taken."""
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

    def _modified(self, name: str, value: Any, modifier: Step, at: Step) -> Any:
        try:
            step = self._runner(modifier, at)
            outcome = self._run(step, at).get(_OUTCOME) if step else None
        except Unavailable as unknown:
            outcome = self.loader.missing(str(unknown))
        if type(outcome) is not Missing:
            return value
        # Spoil only what the statement would have set, where that can be told.
        match modifier.node:
            case ast.Assign([ast.Subscript(ast.Name(), ast.Constant(key))]) if isinstance(value, dict):
                value[key] = outcome
            case ast.Assign() | ast.AugAssign() | ast.AnnAssign() if hasattr(value, "__dict__"):
                stores = [node for node in modifier.nodes if isinstance(node, ast.Attribute)]
                vars(value).update({node.attr: outcome for node in stores if isinstance(node.ctx, ast.Store)})
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(), method))) if hasattr(type(value), method):
                code = getattr(getattr(type(value), method), "__code__", None)
                if code is None or not hasattr(value, "__dict__"):
                    return outcome
                vars(value).update(
                    {i.argval: outcome for i in dis.get_instructions(code) if i.opname == "STORE_ATTR"}
                )
            case ast.Expr(ast.Call(ast.Attribute(ast.Attribute(ast.Name(), member)))) if hasattr(
                value, "__dict__"
            ):
                vars(value)[member] = outcome
            case _:
                return outcome
        return value

    def _run(self, step: Step, at: Step) -> dict[str, Any]:
        """Runs a step once, and returns the names that it bound."""
        if step in self._outputs:
            return self._outputs[step]
        node = step.node
        inside = Block(step, True) in at.blocks or Block(step, True) in self.horizon.blocks
        parts = list(ast.walk(node)) if isinstance(node, ast.For | ast.While) and not inside else [node]
        names = {name for part in parts for name in bound_names(part)}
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
            case ast.Expr(value):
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
        try:
            with self.loader.guard():
                yield
        finally:
            self.clear()
            self.update(saved)
            self._position = position

    def _guarded(self, node: ast.AST) -> Any:
        self.loader.note_use(node)
        enclosing = [*self.scope.binders, *self.scope.parameters] if self.scope.parent else []
        return effects.guarded(node, self.loader.own_names(self.scope.module), enclosing)

    def _compiled(self, tree: Any, mode: str) -> Any:
        # Annotations stay text, so that `data: lgb.Dataset` imports nothing.
        flags = __future__.annotations.compiler_flag
        return compile(
            ast.fix_missing_locations(tree), self.scope.module.file.path, mode, flags, dont_inherit=True
        )


_OUTCOME = "__outcome__"
