"""Supplies what the user's code asks for while it is loaded: imports, arguments and options."""

from __future__ import annotations

import argparse
import ast
import builtins
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from typing import Any

from gbcheck.findings import Unavailable, UsageError
from gbcheck.source.missing import Missing, present
from gbcheck.source.namespace import UNBOUND, Namespace
from gbcheck.source.resolve import Class, Resolver, name_node
from gbcheck.source.scopes import DEFINITIONS, Module, Ref, Scope, Step, last_name

MAX_TURNS = 5
# Code that mentions one of these can give another objective on the next run.
_UNREPEATABLE = {
    "environ",
    "getenv",
    "argv",
    "random",
    "default_rng",
    "now",
    "today",
    "time",
    "getcwd",
    "exists",
}
_UNREPEATABLE |= {"listdir", "glob", "is_file", "isfile", "urandom", "uuid4", "import_module", "exec", "eval"}


def missing_package(error: ImportError) -> str:
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return f"an import that fails ({error})"
    return (
        f"`{error.name}`, which is not installed here. Install it beside gbcheck; under pre-commit, list it in "
        "`additional_dependencies` or use the `gbcheck-system` hook"
    )


class Loader:
    """Loads one objective.

    Where the file tries several values (a loop, a tuner, several calls), `turn` picks one, and `turns`
    says afterwards how many there are.
    """

    WANTS = (Unavailable, ImportError)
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
        self.own_names = cache(self._own_names)
        self.set_by_functions = cache(self._set_by_functions)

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

    def call(self, maker: Any, **arguments: Any) -> Any:
        """Calls a class or factory that the file never calls, with placeholders for required arguments."""
        present(maker)
        name = getattr(maker, "__name__", "make")
        with self.guard():
            try:
                required = [
                    parameter.name
                    for parameter in inspect.signature(maker).parameters.values()
                    if parameter.default is parameter.empty and parameter.kind.name[:3] != "VAR"
                ]
                return maker(
                    **{parameter: self._no_argument(name, parameter) for parameter in required} | arguments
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
        if name in self.set_by_functions(module):
            return self.missing(f"`{name}`, which another function sets while the script runs")
        if module.file.incomplete or name in ("get_ipython", "display", "<pattern>"):
            return self.missing(f"`{name}`, which no code that gbcheck can read defines")
        raise KeyError(name)

    def choose(self, values: Iterable[Any], node: ast.AST | None = None) -> Any:
        options = list(itertools.islice(values, MAX_TURNS))
        self.turns = max(self.turns, len(options))
        chosen = options[self.turn % len(options)]
        if isinstance(node, ast.For) and len(options) > 1 and len(repr(chosen)) < 40:
            self.assumed.append(f"{ast.unparse(node.target)} = {chosen!r}, one of the loop's values")
        return chosen

    def parameter(self, function: Scope, name: str) -> Any:
        """The value that a function's parameter has in the file's own call of it."""
        assert function.defined_at is not None
        if name == function.receiver and function.owner:
            owner = Class(function.owner, function.defined_at)
            return self.class_of(owner) if function.decorated("classmethod") else self.instance(owner)
        callers = self.resolver.callers(function)
        if callers:
            call = self.choose(callers)
            if passed := self.resolver.argument(function, name, call):
                return self.evaluate(passed)
            for keyword in getattr(call.expr, "keywords", ()):
                spread = self.evaluate(call.to(keyword.value)) if keyword.arg is None else {}
                if type(spread) is Missing or name in spread:
                    return spread[name]
        default = function.parameters[name]
        if default is not None:
            return self.evaluate(Ref(default, function.defined_at))
        if name == getattr(getattr(function.node, "args").kwarg, "arg", None) and not callers:  # noqa: B009
            return {}
        return self._no_argument(function.name, name)

    def class_of(self, owner: Class) -> Any:
        return self.evaluate(Ref(name_node(owner.node.name), owner.step.scope.end))

    def instance(self, owner: Class) -> Any:
        family = [Class(node, step) for node, step in owner.step.scope.module.classes.items()]
        family = [member for member in family if owner in self.resolver.lineage(member)]
        made = [call for member in family for call in self.resolver.constructions(member)]
        try:
            return (
                self.evaluate(self.choose(made))
                if made
                else self.call(self.class_of(self.choose(family[1:] or family)))
            )
        except Unavailable as reason:
            return self.missing(str(reason))

    def _no_argument(self, function: str, name: str) -> Missing:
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

    def seen_from(self, module: Module) -> _Hooks:
        return _Hooks(self, module)

    def note_use(self, node: ast.AST) -> None:
        if any(last_name(part) in _UNREPEATABLE for part in ast.walk(node)):
            self.repeatable = False

    def _horizons_from(self, step: Step) -> dict[Scope, Step]:
        """Where each scope stands when training starts: at the call site, or at the call that leads to it."""
        horizons: dict[Scope, Step] = {}
        while step.scope not in horizons:
            horizons[step.scope] = step
            if callers := self.resolver.callers(step.scope):
                step = callers[0].step
        return horizons

    def _own_names(self, module: Module) -> set[str]:
        own = {step.node.name for step in module.steps if isinstance(step.node, DEFINITIONS)}
        for step in module.steps:
            node = step.node
            if isinstance(node, ast.ImportFrom) and self.project.locate(
                node.module or "", node.level, module
            ):
                own |= {alias.asname or alias.name for alias in node.names}
        return own

    def _set_by_functions(self, module: Module) -> set[str]:
        statements = [step for step in module.steps if isinstance(step.node, ast.Global)]
        return {
            name for step in statements for name in vars(step.node)["names"] if name in step.scope.binders
        }


class _Hooks:
    """What code rewritten by `effects.guarded` calls."""

    WANTS = Loader.WANTS

    def __init__(self, loader: Loader, module: Module) -> None:
        self._loader, self._module = loader, module
        self.failed = partial(loader.failed, module)

    @property
    def loading(self) -> bool:
        return self._loader.is_loading()

    def refused(self, line: int, what: str) -> Missing:
        return self._loader.missing(f"{what} ({self._module.file.place(line)})")

    def default_options(self, parser: Any, method: str) -> Any:
        """The script's options as they are when it is run with none."""
        if not isinstance(present(parser), argparse.ArgumentParser):
            raise Unavailable("the script's command line")
        options = SimpleNamespace(**parser._defaults)
        for action in parser._actions:
            value = action.default
            if action.required:
                value = self._loader.missing(f"the script's option `{action.dest}`, which has no default")
            elif isinstance(value, str) and callable(action.type) and isinstance(action.type, type):
                value = action.type(value)
            setattr(options, action.dest, value)
        return options if method == "parse_args" else (options, [])

    def suggestion(self, method: str, name: str, low: Any, high: Any = None) -> Any:
        """A value that a tuner may try. Not the midpoint, which is often the one value where a slip vanishes."""
        if high is None:
            value = self._loader.choose(low)
        else:
            is_wide = low > 0 and high > 30 * low
            value = low * (high / low) ** 0.6 if is_wide else low + 0.6 * (high - low)
            value = round(value) if method == "suggest_int" else float(f"{value:.3g}")
        self._loader.assumed.append(f"{name} = {value!r}, from the tuner's range")
        return value
