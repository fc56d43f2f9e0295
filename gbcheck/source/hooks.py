"""What code rewritten by `effects.guarded` calls in place of readers, command lines and tuners."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gbcheck.findings import Unavailable
from gbcheck.source.missing import Missing, present
from gbcheck.source.scopes import Module

if TYPE_CHECKING:
    from gbcheck.source.loader import Loader

# Not the midpoint of a tuner's range, which is often the one value where a slip vanishes.
_FRACTION = 0.6
_WIDE_RATIO = 30


class Hooks:
    UNAVAILABLE = Unavailable
    WANTS = (Unavailable, ImportError)

    def __init__(self, loader: Loader, module: Module) -> None:
        self._loader, self._module = loader, module

    @property
    def loading(self) -> bool:
        return self._loader.is_loading()

    def failed(self, line: int) -> Missing:
        return self._loader.failed(self._module, line)

    def refused(self, line: int, what: str) -> Missing:
        return self._loader.missing(f"{what} ({self._module.file.place(line)})")

    def reader(self, line: int, what: str) -> Callable[..., Missing]:
        return lambda *args, **kwargs: self.refused(line, what)

    def command_line(self) -> list[str]:
        return [self._module.file.path]

    def options(self, parser: Any, method: str, args: Sequence[str] | None = None) -> Any:
        """The script's options as they are when it is run with none, or with those that it gives itself."""
        if not isinstance(present(parser), argparse.ArgumentParser):
            raise Unavailable("the script's command line")
        if args:
            return getattr(parser, method)(args)
        options = argparse.Namespace(**self._defaults(parser))
        return options if method == "parse_args" else (options, [])

    def _defaults(self, parser: argparse.ArgumentParser) -> dict[str, Any]:
        values = dict(parser._defaults)
        for action in parser._actions:
            value = action.default
            if isinstance(action, argparse._SubParsersAction):
                for command in action.choices.values():
                    values = self._defaults(command) | values
            if action.required or isinstance(action, argparse._SubParsersAction):
                value = self._loader.missing(f"the script's option `{action.dest}`, which has no default")
            elif isinstance(value, str) and callable(action.type):
                is_file = isinstance(action.type, argparse.FileType) or action.type is open
                value = self._loader.missing(f"the file {value}") if is_file else self._typed(action)
            values.setdefault(action.dest, value)
        return values

    def _typed(self, action: Any) -> Any:
        try:
            return action.type(action.default)
        except (Unavailable, Exception):  # such as a check that the data file exists
            return self._loader.missing(f"the script's option `{action.dest}`")

    def suggestion(
        self, method: str, name: str, low: Any = None, high: Any = None, *rest: Any, **more: Any
    ) -> Any:
        """A value that a tuner may try."""
        if high is None:
            value = self._loader.choose(more.get("choices", low))
        else:
            is_wide = low > 0 and high > _WIDE_RATIO * low
            value = low * (high / low) ** _FRACTION if is_wide else low + _FRACTION * (high - low)
            if step := more.get("step"):
                value = low + round((value - low) / step) * step
            value = round(value) if method == "suggest_int" else float(f"{value:.3g}")
        self._loader.assumed.append(f"{name} = {value!r}, from the tuner's range")
        return value
