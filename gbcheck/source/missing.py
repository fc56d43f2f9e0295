"""A placeholder for a value that gbcheck must not or cannot compute. It objects only when it is used."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from gbcheck.findings import Unavailable

# Dropping one of these calls cannot change what an objective returns.
_LOGGING = {"debug", "info", "warning", "warn", "error", "log", "log_metric", "log_metrics", "add_scalar"}
_LOGGING |= {"append"}  # whoever reads the list back is refused


class Missing:
    __slots__ = ("_reason", "_is_loading", "_attribute")
    _reason: str
    _is_loading: Callable[[], bool]
    _attribute: str

    def __init__(self, reason: str, is_loading: Callable[[], bool], attribute: str = "") -> None:
        for slot, value in zip(self.__slots__, (reason, is_loading, attribute), strict=True):
            object.__setattr__(self, slot, value)

    def __getattr__(self, name: str) -> Missing:
        if name.startswith(("__", "_numba")):
            refuse(self)
        return Missing(self._reason, self._is_loading, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Missing:
        return self if self._is_loading() or self._attribute in _LOGGING else refuse(self)


def refuse(missing: Missing, *args: Any, **kwargs: Any) -> NoReturn:
    raise Unavailable(missing._reason)


def _spread(missing: Missing, *args: Any) -> Missing:
    return missing if missing._is_loading() else refuse(missing)


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"]
_SPREADS = "getitem setitem setattr neg pos abs invert eq ne lt le gt ge enter"
_REFUSES = (
    "bool len iter contains float int index round hash array array_ufunc array_function instancecheck exit"
)
for _name in [*_ARITHMETIC, *(f"r{operator}" for operator in _ARITHMETIC), *_SPREADS.split()]:
    setattr(Missing, f"__{_name}__", _spread)
for _name in [*_REFUSES.split(), "format", "str", "fspath"]:
    setattr(Missing, f"__{_name}__", refuse)


def known_as(name: str, value: Any) -> Any:
    """The value; if it is a placeholder, one that tells the user which name to give a value."""
    if (
        type(value) is not Missing
        or value._reason.startswith(("a value for", f"`{name}`"))
        or ". " in value._reason
    ):
        return value
    return Missing(f"a value for `{name}`, which depends on {value._reason}", value._is_loading)


def present(value: Any) -> Any:
    return refuse(value) if type(value) is Missing else value
