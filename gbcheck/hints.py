"""What a file says about how its objective is used, and the names of the engines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

ENGINE_TITLES = {"lightgbm": "LightGBM", "xgboost": "XGBoost", "catboost": "CatBoost"}
ENGINES = tuple(ENGINE_TITLES)


@dataclass
class Hints:
    engines: tuple[str, ...] = ()  # those it may be written for; empty when the file does not tell
    wired: bool = False  # the file hands it to an engine
    sklearn: bool | None = None  # through a scikit-learn wrapper
    estimator: str | None = None  # "classifier", "regressor" or "ranker"
    weights: bool | None = None  # None when the file builds no training data
    sets_start: bool = False
    grouped: bool = False
    label_coding: str | None = None  # "0/1" or "-1/1"
    outputs: int | None = None
    rounds: int | None = None
    key: str | None = None  # the keyword or parameter that it is passed as
    in_params: bool = False  # inside the dictionary of parameters, not as a keyword of the call
    call: str = ""  # the name of that call
    options: frozenset[str] | None = None  # the names of all that call's options, if they can all be seen
    is_maker: bool = False  # the class or factory itself is passed
    params: dict[str, Any] = field(default_factory=dict)  # its training parameters that are plain values
