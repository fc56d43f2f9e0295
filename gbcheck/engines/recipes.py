"""The parts of pasteable training code that the engines share."""

from __future__ import annotations

from gbcheck.engines.contract import Recipe


def derivative_lines(recipe: Recipe) -> list[str]:
    """A function `derivatives(labels, scores, weights)` that calls the user's objective from another interface."""
    name = recipe.objective
    if recipe.interface == "native":
        empty = "np.empty(0)" if recipe.own_engine == "xgboost" else "None"
        body = [
            f"weights = {empty} if weights is None else weights",
            "data = SimpleNamespace(get_label=lambda: labels, get_weight=lambda: weights, num_data=lambda: len(labels),",
            f"                       num_row=lambda: len(labels){', get_group=lambda: group' * recipe.grouped})",
            f"grad, hess = {name}(scores, data)",
        ][recipe.own_engine != "xgboost" :]
    elif recipe.interface == "sklearn":
        extra = {"": "", "positional": ", weights", "sample_weight": ", sample_weight=weights"}[
            recipe.weight_argument
        ]
        body = [f"grad, hess = {name}(labels, scores{extra}{', group' * recipe.grouped})"]
    elif recipe.interface == "range":
        body = [f"grad, hess = -np.array({name}.calc_ders_range(scores, labels, weights)).T"]
    else:
        body = [
            "weights = np.ones(len(labels)) if weights is None else weights",
            f"pairs = [{name}.calc_ders_multi(*row) for row in zip(scores, labels, weights)]",
            "grad, hess = -np.array([p[0] for p in pairs]), -np.array([np.diag(p[1]) for p in pairs])",
        ]
    imports = ["from types import SimpleNamespace"] * (recipe.interface == "native")
    return [
        *imports,
        *function("derivatives(labels, scores, weights)", [*body, *edit_lines(recipe, "scores")]),
    ]


def edit_lines(recipe: Recipe, scores: str) -> list[str]:
    order = ', order="F"' * (recipe.own_engine == "lightgbm")
    shaped = f"grad, hess = (np.reshape(part, {scores}.shape{order}) for part in (grad, hess))"
    return [*[shaped] * (recipe.outputs > 1), *recipe.edits, "return grad, hess"]


def function(signature: str, body: list[str], keyword: str = "def") -> list[str]:
    return [f"{keyword} {signature}:", *(f"    {line}" for line in body)]


def native_objective(recipe: Recipe, engine: str, weights: str) -> tuple[list[str], str]:
    """The lines that define an objective for this engine's `train`, and its name."""
    if recipe.interface == "native" and recipe.own_engine == engine:
        if not recipe.edits:
            return [], recipe.objective
        body = [f"grad, hess = {recipe.objective}(preds, data)", *edit_lines(recipe, "preds")]
        return function("repaired(preds, data)", body), "repaired"
    call = (
        f"return derivatives(data.get_label(), preds.astype(float), {weights if recipe.weighted else None})"
    )
    return [*derivative_lines(recipe), *function("repaired(preds, data)", [call])], "repaired"


def uses_wrapper(recipe: Recipe, engine: str) -> bool:
    return (
        recipe.interface == "sklearn"
        and recipe.own_engine == engine
        and recipe.outputs == 1
        and not recipe.grouped
    )


def wrapper_objective(recipe: Recipe) -> tuple[list[str], str]:
    if not recipe.edits:
        return [], recipe.objective
    taken, passed = {
        "": ("", ""),
        "positional": (", weight", ", weight"),
        "sample_weight": (", sample_weight=None", ", sample_weight=sample_weight"),
    }[recipe.weight_argument]
    body = [f"grad, hess = {recipe.objective}(y_true, y_pred{passed})", *edit_lines(recipe, "y_pred")]
    return function(f"repaired(y_true, y_pred{taken})", body), "repaired"


def keywords(values: dict[str, object]) -> str:
    return "".join(f", {key}={value}" for key, value in values.items() if value is not None)


def start_array(recipe: Recipe) -> str:
    if recipe.outputs == 1:
        return "start + offset" if recipe.offset else "np.full(len(X), start)"
    return f"np.tile(start, (len(X), 1)){f' + np.outer(offset, np.eye({recipe.outputs})[0])' * recipe.offset}"


def prediction(recipe: Recipe, raw: str, *, adds_start: bool = True) -> str:
    scores = f"{start_array(recipe) if recipe.offset else 'start'} + {raw}" if adds_start else raw
    return f"scores = {recipe.unscale} * ({scores})" if recipe.unscale else f"scores = {scores}"


def literal(params: dict[str, object]) -> dict[str, object]:
    return {key: repr(value) for key, value in params.items()}
