"""Standard losses, known by their gradients. Recognising one also fits its parameters."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbcheck.numerics.arrays import Floats, Mask, sigmoid, softmax, typical
from gbcheck.objective.probes import Probe

Formula = Callable[[Floats, Floats, Floats], Floats]  # labels, scores, parameter


@dataclass(frozen=True)
class Family:
    name: str
    kind: str  # the tasks that it suits: identity, log, binary, classes, distribution or coupled
    gradient: Formula
    fits: str
    built_ins: tuple[str | None, str | None, str | None] = (None, None, None)  # LightGBM, XGBoost, CatBoost
    parameter: tuple[str, float, float] | None = None  # name and range
    tilted: str | None = None  # its name when one side or class counts more
    stock: bool = False  # commonly monitored beside other objectives
    kinked: bool = False  # piecewise linear, so that objectives often smooth it


def _focal(y: Floats, f: Floats, gamma: Floats) -> Floats:
    side = 2 * y - 1
    right, wrong = sigmoid(side * f), sigmoid(-side * f)
    return side * wrong**gamma * (gamma * right * np.log(right) - wrong)


def _one_hot(y: Floats) -> Floats:
    return (y == np.arange(y.shape[1])).astype(float) if np.ptp(y, axis=1).max() == 0 else y


def _gaussian(y: Floats, f: Floats, _: Floats) -> Floats:
    z = (f[:, 0] - y[:, 0]) * np.exp(-f[:, 1])
    return np.column_stack([z * np.exp(-f[:, 1]), 1 - z**2]) if f.shape[1] == 2 else f * np.nan


def _cox(y: Floats, f: Floats, _: Floats) -> Floats:
    at_risk = (np.abs(y.T) >= np.abs(y[y > 0])[:, None]) * np.exp(f.T)
    return (at_risk / at_risk.sum(axis=1, keepdims=True)).sum(axis=0)[:, None] - (y > 0)


_MEAN, _ROBUST = "the mean", "a robust centre, between the mean and the median"
_LOG_MEAN, _LOG_ODDS, _MARGIN = (
    "the log of the mean",
    "the log-odds of label 1",
    "a margin, not a probability",
)
_WIDTH = (1e-3, 1e4)

FAMILIES = (
    Family("squared", "identity", lambda y, f, _: f - y, _MEAN, ("regression", "reg:squarederror", "RMSE"), tilted="expectile", stock=True),
    Family("absolute", "identity", lambda y, f, _: np.sign(f - y), "the median", ("regression_l1", "reg:absoluteerror", "MAE"), tilted="quantile", stock=True, kinked=True),
    Family("mape", "identity", lambda y, f, _: np.sign(f - y) / np.abs(y), "a median weighted towards small labels", ("mape", None, "MAPE"), stock=True, kinked=True),
    Family("squared-percentage", "identity", lambda y, f, _: (f - y) / y**2, "a mean weighted towards small labels", stock=True),
    Family("smape", "identity", lambda y, f, _: np.sign(f - y) * y / (f + y) ** 2, "a relative centre", stock=True, kinked=True),
    Family("squared-log", "identity", lambda y, f, _: (np.log1p(f) - np.log1p(y)) / (1 + f), "the geometric mean of 1 + y, less 1", (None, "reg:squaredlogerror", None), stock=True),
    Family("huber", "identity", lambda y, f, d: np.clip(f - y, -d, d), _ROBUST, ("huber", None, "Huber"), ("delta", *_WIDTH)),
    Family("pseudo-huber", "identity", lambda y, f, d: (f - y) / np.hypot(d, f - y), _ROBUST, (None, "reg:pseudohubererror", None), ("delta", *_WIDTH)),
    Family("log-cosh", "identity", lambda y, f, s: np.tanh((f - y) / s), _ROBUST, (None, None, "LogCosh"), ("scale", *_WIDTH)),
    Family("fair", "identity", lambda y, f, c: (f - y) / (c + np.abs(f - y)), _ROBUST, ("fair", None, None), ("c", *_WIDTH)),
    Family("cauchy", "identity", lambda y, f, c: (f - y) / (c**2 + (f - y) ** 2), "a centre that ignores outliers", parameter=("scale", *_WIDTH)),
    Family("power", "identity", lambda y, f, q: np.sign(f - y) * np.abs(f - y) ** (q - 1), "a centre", (None, None, "Lq"), ("q", 1.05, 6)),
    Family("poisson", "log", lambda y, f, _: np.exp(f) - y, _LOG_MEAN, ("poisson", "count:poisson", "Poisson")),
    Family("gamma", "log", lambda y, f, _: 1 - y * np.exp(-f), _LOG_MEAN, ("gamma", "reg:gamma", None)),
    Family("tweedie", "log", lambda y, f, p: np.exp((1 - p) * f) * (np.exp(f) - y), _LOG_MEAN, ("tweedie", "reg:tweedie", "Tweedie"), ("power", 1.001, 3.5)),
    Family("negative-binomial", "log", lambda y, f, r: (np.exp(f) - y) / (r + np.exp(f)), _LOG_MEAN, parameter=("shape", 1e-2, 1e3)),
    Family("logloss", "binary", lambda y, f, _: sigmoid(f) - y, _LOG_ODDS, ("binary", "binary:logistic", "Logloss"), tilted="weighted-logloss", stock=True),
    Family("focal", "binary", _focal, "a score that stresses hard rows, not a calibrated log-odds", (None, None, "Focal"), ("gamma", 0.05, 10), "focal"),
    Family("brier", "binary", lambda y, f, _: (sigmoid(f) - y) * sigmoid(f) * sigmoid(-f), _LOG_ODDS, stock=True),
    Family("exponential", "binary", lambda y, f, _: (1 - 2 * y) * np.exp((1 - 2 * y) * f), "half the log-odds of label 1"),
    Family("hinge", "binary", lambda y, f, _: (1 - 2 * y) * ((2 * y - 1) * f < 1), _MARGIN, (None, "binary:hinge", None), kinked=True),
    Family("squared-hinge", "binary", lambda y, f, _: (1 - 2 * y) * np.maximum(1 - (2 * y - 1) * f, 0), _MARGIN),
    Family("softmax", "classes", lambda y, f, _: softmax(f) - _one_hot(y), "the log of each class's probability", ("multiclass", "multi:softprob", "MultiClass"), stock=True),
    Family("one-versus-all", "classes", lambda y, f, _: sigmoid(f) - _one_hot(y), "the log-odds of each class", ("multiclassova", None, "MultiClassOneVsAll")),
    Family("gaussian", "distribution", _gaussian, "the mean and the log of the standard deviation", (None, None, "RMSEWithUncertainty")),
    Family("cox", "coupled", _cox, "the log of the relative hazard", (None, "survival:cox", "Cox")),
)  # fmt: skip

_ALIASES = {"mse": "squared", "l2": "squared", "rmse": "squared", "mae": "absolute", "l1": "absolute", "pinball": "quantile", "logistic": "logloss", "binary": "logloss", "rmsle": "squared-log", "msle": "squared-log", "multiclass": "softmax", "asymmetric": "expectile"}  # fmt: skip
NAMES = tuple(dict.fromkeys(name for family in FAMILIES for name in (family.name, family.tilted) if name))
_TILTED_BUILT_INS = {
    "quantile": ("quantile", "reg:quantileerror", "Quantile"),
    "expectile": (None, None, "Expectile"),
}


@dataclass(frozen=True)
class Fit:
    family: Family
    gradient: Floats
    misfit: float
    parameter: float | None = None
    tilt: float = 0.5  # the share of weight on label 1, or on predictions below the label

    @property
    def is_tilted(self) -> bool:
        return abs(self.tilt - 0.5) > 1e-3

    @property
    def name(self) -> str:
        return self.family.tilted if self.is_tilted and self.family.tilted else self.family.name

    @property
    def fits(self) -> str:
        if self.is_tilted and self.family.kind == "identity":
            return f"the {self.tilt:.3g} {self.name}"
        if self.name == "weighted-logloss":
            return f"{self.family.fits}, shifted by log({self.tilt / (1 - self.tilt):.3g})"
        return self.family.fits

    @property
    def built_ins(self) -> tuple[str | None, ...]:
        return _TILTED_BUILT_INS.get(self.name, self.family.built_ins)

    def __str__(self) -> str:
        values = [f"{self.family.parameter[0]}={self.parameter:.3g}"] if self.family.parameter else []
        if self.name == "weighted-logloss":
            values.append(f"label 1 counts {self.tilt / (1 - self.tilt):.3g} times")
        elif self.is_tilted:
            values.append(f"alpha={self.tilt:.3g}")
        return f"{self.name} ({', '.join(values)})" if values else self.name


def standard_name(text: str) -> str | None:
    letters = text.lower().replace("_", "").replace("-", "").replace(" ", "")
    return {name.replace("-", ""): name for name in NAMES}.get(letters) or _ALIASES.get(letters)


def family_of(name: str) -> Family:
    return next(family for family in FAMILIES if name in (family.name, family.tilted))


def recognise(probe: Probe, grad: Floats, among: Mask) -> Fit | None:
    """The standard loss whose gradient these values are, up to a positive factor."""
    among = among & np.isfinite(grad)
    if among.sum() < 12 or len(probe.rows) > 2000 and probe.coupled:
        return None
    for family in FAMILIES:
        if family.kind == _kind(probe):
            fit = fitted(family, probe, grad, among, tilt=family.tilted is not None)
            if fit and fit.misfit < 2e-3:
                return fit
    return None


def _kind(probe: Probe) -> str:
    task = probe.task
    if task.domain == "survival" and probe.coupled:
        return "coupled"
    if task.domain == "classes":
        return "classes"
    if task.outputs > 1 and not task.columns:
        return "distribution"
    return "binary" if task.is_binary else task.link


def fitted(
    family: Family, probe: Probe, grad: Floats, among: Mask, *, tilt: bool, robust: bool = False
) -> Fit | None:
    """The member of a family nearest to these values. A robust fit lets a part of them be wrong."""
    labels = (probe.labels > 0).astype(float) if probe.task.domain == "signs" else probe.labels
    among = among & (np.cumsum(among).reshape(among.shape) <= 400)
    upper = ((labels > 0.5) if family.kind == "binary" else (probe.scores < labels))[among] & tilt
    target = grad[among]
    weight = 1 / (np.abs(target) + 0.05 * typical(target) + 1e-300)

    def misfits(curves: Floats) -> tuple[Floats, Floats]:
        """For (candidates, entries): each one's misfit, and its factor on each side."""
        sides = np.array([~upper, upper]) * weight**2
        factors = (curves * target) @ sides.T / np.maximum(curves**2 @ sides.T, 1e-300)
        factors = np.abs(factors) if robust else factors.clip(min=0)
        gaps = np.abs(curves * factors[:, upper.astype(int)] - target) * weight
        return np.nan_to_num(np.sqrt(gaps).mean(axis=1) if robust else gaps.max(axis=1), nan=np.inf), factors

    best = np.ones(1)
    if family.parameter:
        low, high = family.parameter[1:]
        for points in (40, 12, 12, 12, 12, 12):
            grid = np.geomspace(low, high, points)
            scores, _ = misfits(family.gradient(labels[among], probe.scores[among], grid[:, None]))
            index = int(scores.argmin())
            if not robust and points == 12 and high / low < 1.2 and scores[index] > 0.1:
                return None
            low, high, best = (
                grid[max(index - 1, 0)],
                grid[min(index + 1, points - 1)],
                grid[index : index + 1],
            )
    gradient = family.gradient(labels, probe.scores, best)
    (misfit,), ((lower_factor, upper_factor),) = misfits(gradient[among][None, :])
    share = upper_factor / (lower_factor + upper_factor) if upper.any() else 0.5
    if tilt:
        gradient = (
            gradient
            * 2
            * np.where(labels > 0.5 if family.kind == "binary" else probe.scores < labels, share, 1 - share)
        )
    return Fit(family, gradient, float(misfit), float(best[0]), float(share)) if np.isfinite(misfit) else None
