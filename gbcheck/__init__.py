"""Checks custom objectives for LightGBM, XGBoost and CatBoost."""

from typing import TYPE_CHECKING, Any

from gbcheck.version import __version__

if TYPE_CHECKING:
    from gbcheck.api import Report, check
    from gbcheck.findings import UsageError

__all__ = ["Report", "UsageError", "__version__", "check"]


def __getattr__(name: str) -> Any:
    # pytest imports this package on every start, so nothing is loaded until it is asked for.
    if name not in __all__:
        raise AttributeError(f"module 'gbcheck' has no attribute {name!r}")
    import importlib

    return getattr(
        importlib.import_module("gbcheck.findings" if name == "UsageError" else "gbcheck.api"), name
    )
