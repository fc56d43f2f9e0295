"""Loads one objective: holds its namespaces, supplies its imports and picks among the values tried."""

from __future__ import annotations

import ast
import builtins
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any

from gbcheck.findings import Unavailable, UsageError
from gbcheck.source import arguments
from gbcheck.source.changes import Changes
from gbcheck.source.effects import Vocabulary
from gbcheck.source.meanings import Class, name_node
from gbcheck.source.missing import Missing, present
from gbcheck.source.namespace import UNBOUND, Namespace
from gbcheck.source.resolve import Resolver
from gbcheck.source.scopes import Module, Ref, Scope, Step
from gbcheck.source.syntax import DEFINITIONS, UNKNOWN_PATTERN, last_name

MAX_TURNS = 5
# Code that mentions one of these can give another objective on the next run.
_UNREPEATABLE = {"environ", "getenv", "getcwd", "exists", "listdir", "glob", "is_file", "isfile"}
_UNREPEATABLE |= {"random", "default_rng", "urandom", "uuid4", "now", "today", "time"}
_UNREPEATABLE |= {"import_module", "exec", "eval"}


def missing_package(error: ImportError) -> str:
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return f"an import that fails ({error})"
    return (
        f"`{error.name}`, which is not installed here. Install it beside gbcheck; "
        "under pre-commit, list it in `additional_dependencies` or use the `gbcheck-system` hook"
    )


class Loader:
    """Loads one objective.

    Where the file tries several values (a loop, a tuner, several calls), `turn` picks one, and `turns`
    says afterwards how many there are.
    """

    FAILURES = (Unavailable, Exception, SystemExit)

    def __init__(self, resolver: Resolver, horizon: Step, turn: int = 0) -> None:
        self.resolver, self.project = resolver, resolver.project
        self.turn, self.turns = turn, 1
        self.repeatable = True
        self.assumed: list[str] = []
        self._depth = 0
        self._horizons = self._horizons_from(horizon)
        self._namespaces: dict[Scope, Namespace] = {}
        self._proxies: dict[Module, ModuleType] = {}
        self.given: dict[str, Any] = {}  # variables that the user set on the command line
        self.changes = Changes(resolver)
        self.vocabulary = cache(self._vocabulary)

    def is_loading(self) -> bool:
        return self._depth > 0

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Within this, the user's code cannot read data, train or write."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def evaluate(self, ref: Ref) -> Any:
        return self.namespace(ref.step.scope).evaluate(ref)

    def is_reached(self, step: Step) -> bool:
        """False only for a step in a branch that is known not to be taken."""
        return self.namespace(step.scope).is_reached(step)

    def call(self, maker: Any, /, **given: Any) -> Any:
        """Calls a class or factory that the file never calls, with placeholders for required arguments."""
        present(maker)
        name = getattr(maker, "__name__", "make")
        with self.guard():
            try:
                required = [
                    parameter.name
                    for parameter in inspect.signature(maker).parameters.values()
                    if parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR")
                ]
                return maker(
                    **{parameter: self.no_argument(name, parameter) for parameter in required} | given
                )
            except Exception as error:
                raise Unavailable(f"`{name}()`, which raised {type(error).__name__}: {error}") from None

    def namespace(self, scope: Scope) -> Namespace:
        if scope not in self._namespaces:
            self._namespaces[scope] = Namespace(self, scope, self._horizons.get(scope, scope.end))
            self.proxy(scope.module)
        return self._namespaces[scope]

    def missing(self, reason: str) -> Missing:
        return Missing(reason, self.is_loading)

    def failed(self, module: Module, line: int) -> Missing:
        """A placeholder that carries the exception now being handled."""
        error = sys.exception()
        if isinstance(error, MemoryError):
            raise error
        if isinstance(error, Unavailable):
            return self.missing(str(error))
        if isinstance(error, ImportError):
            return self.missing(missing_package(error))
        if isinstance(error, UsageError):
            return self.missing(f"a file that cannot be read ({error})")
        return self.missing(f"{module.file.place(line)}, which raised {type(error).__name__}: {error}")

    def undefined(self, name: str, module: Module) -> Missing:
        if name in module.set_by_functions:
            return self.missing(f"`{name}`, which another function sets while the script runs")
        if module.file.incomplete or name in ("get_ipython", "display", UNKNOWN_PATTERN):
            return self.missing(f"`{name}`, which no code that gbcheck can read defines")
        raise KeyError(name)

    def choose(self, values: Iterable[Any], node: ast.AST | None = None) -> Any:
        options = list(itertools.islice(values, MAX_TURNS))
        if not options:
            raise Unavailable("a value from a loop that has none")
        self.turns = max(self.turns, len(options))
        chosen = options[self.turn % len(options)]
        if isinstance(node, ast.For) and len(options) > 1 and len(repr(chosen)) < 40:
            self.assumed.append(f"{ast.unparse(node.target)} = {chosen!r}, one of the loop's values")
        return chosen

    def parameter(self, function: Scope, name: str) -> Any:
        """The value that a function's parameter has in the file's own call of it."""
        return arguments.value_of(self, function, name)

    def scopes_after(self, scope: Scope) -> list[Scope]:
        """The other scopes that have run, in whole or part, when training starts and `scope` is waiting."""
        running = list(reversed(self._horizons))
        if scope in running:
            return running[running.index(scope) + 1 :]
        if scope.parent:
            return []
        others = [module.top for module in self.resolver.imported_modules()]
        return [other for other in others if other is not scope and other not in running] + running

    def no_argument(self, function: str, name: str) -> Missing:
        return self.missing(f"a value for `{name}` of `{function}`, which the file never gives")

    def module_name(self, module: Module) -> str:
        return f"gbcheck_user_{list(self.project.modules).index(module.file.path)}"

    def proxy(self, module: Module) -> ModuleType:
        """A module object whose attributes are computed on demand."""

        def attribute(name: str) -> Any:
            value = (
                UNBOUND if name.startswith("__") else self.namespace(module.top).find(name, module.top.end)
            )
            if value is not UNBOUND:
                return value
            if path := self.project.submodule(module, name):
                return self.proxy(self.project.module(path))
            raise AttributeError(f"{module.file.path} has no `{name}`")

        if module not in self._proxies:
            proxy = self._proxies[module] = ModuleType(self.module_name(module))
            vars(proxy).update(__getattr__=attribute, __file__=module.file.path)
            sys.modules[proxy.__name__] = proxy  # dataclasses and pickle look it up
        return self._proxies[module]

    def importer(self, module: Module) -> Callable[..., Any]:
        def import_(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            path = self.project.locate(name, level, module)
            if path and not fromlist:
                path = self.project.locate(name.partition(".")[0], level, module)
            if path:
                return self.proxy(self.project.module(path))
            if level:
                raise ModuleNotFoundError(name=f"{'.' * level}{name}")
            return builtins.__import__(name, None, None, fromlist)

        return import_

    def starred(self, name: str, statement: ast.ImportFrom, module: Module) -> Any:
        """What `from ... import *` binds to a name."""
        is_builtin = hasattr(builtins, name)
        is_local = self.project.locate(statement.module or "", statement.level, module)
        # Few libraries shadow a builtin, and importing a large one just to see would be slow.
        if name.startswith("_") or (
            is_builtin and not is_local and statement.module not in ("numpy", "math")
        ):
            return UNBOUND
        try:
            source = self.importer(module)(statement.module or "", fromlist=["*"], level=statement.level)
        except ImportError as error:
            return self.missing(missing_package(error))
        return getattr(source, name, UNBOUND) if name in getattr(source, "__all__", [name]) else UNBOUND

    def note_use(self, node: ast.AST) -> None:
        if any(last_name(part) in _UNREPEATABLE for part in ast.walk(node)):
            self.repeatable = False

    def _horizons_from(self, step: Step) -> dict[Scope, Step]:
        """Where each scope stands when training starts: at the call site, or at the call that leads to it."""
        horizons: dict[Scope, Step] = {}
        while step.scope not in horizons:
            horizons[step.scope] = step
            if callers := self.resolver.callers(step.scope):
                step = callers[self.turn % min(len(callers), MAX_TURNS)].step
        return horizons

    def _vocabulary(self, module: Module) -> Vocabulary:
        own = {step.node.name for step in module.steps if isinstance(step.node, DEFINITIONS)}
        renamed = {}
        for node, step in module.imports:
            for alias in node.names:
                name, after = alias.asname or alias.name, step.scope.end
                renamed[name] = alias.name
                if isinstance(self.resolver.meaning(Ref(name_node(name), after)), Scope | Class | Module):
                    own.add(name)
        return Vocabulary(own, renamed)
