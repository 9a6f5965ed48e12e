"""Groups of options that several commands, and the specs, share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, Literal

from typer import Option

from bayeslin.data.errors_option import read_errors


def flag(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, show_default=False)


Format = Annotated[Literal["table", "csv", "json"], Option(help="What to print.")]
Prob = Annotated[float, Option(metavar="P", help="The intervals' probability.")]


@dataclass(frozen=True)
class Modelling:
    """None leaves an option at the estimator's default."""

    model: Annotated[
        str | None,
        flag(
            "NAME",
            "linear, logistic, probit, ordinal, perceptron, fisher, gda, naive-bayes, or a family "
            "such as poisson. By default the response decides.",
        ),
    ] = None
    method: Annotated[str | None, flag("NAME", "sample (the default), map or laplace.")] = None
    prior: Annotated[
        str | None, flag("NAME", "flat, weak, adaptive, jeffreys, or a TOML file.")
    ] = None
    weights: Annotated[str | None, flag("COLUMN", "Each row's weight.")] = None
    weight_kind: Annotated[
        str | None, flag("NAME", "frequency (the default), precision or sampling.")
    ] = None
    errors: Annotated[
        str | None,
        flag(
            "TEXT",
            "model (the default), robust, cluster(firm), cluster(firm, year), "
            "cluster(psu, strata=stratum) or serial(year).",
        ),
    ] = None
    seed: Annotated[int | None, flag("N", "Makes the draws repeatable.")] = None
    draws: Annotated[int | None, flag("N", "Draws in each chain; 1000 by default.")] = None
    chains: Annotated[int | None, flag("N", "4 by default.")] = None
    engine: Annotated[str | None, flag("NAME", "auto, or an engine such as nuts or sgd.")] = None
    multiclass: Annotated[str | None, flag("NAME", "logistic: softmax or ovr.")] = None
    link: Annotated[str | None, flag("NAME", "Families: another link, such as probit.")] = None
    trials: Annotated[str | None, flag("COLUMN", "binomial: each row's trials.")] = None
    se: Annotated[str | None, flag("COLUMN", "linear: known standard errors.")] = None
    reml: Annotated[
        bool | None, Option("--reml", help="linear, with --method map: restricted likelihood.")
    ] = None
    temperature: Annotated[float | None, flag("X", "perceptron: higher is wider.")] = None
    n_components: Annotated[int | None, flag("N", "fisher: the number of directions.")] = None
    covariance: Annotated[str | None, flag("NAME", "gda: shared or class.")] = None
    distribution: Annotated[
        list[str] | None,
        flag(
            "[COLUMN=]NAME",
            "naive-bayes: gaussian, categorical, bernoulli, multinomial or poisson. Repeatable.",
        ),
    ] = None
    alpha: Annotated[float | None, flag("X", "naive-bayes: added to every count.")] = None
    calibrate: Annotated[
        bool, Option("--calibrate", help="Make intervals and sets follow the left-out errors.")
    ] = False

    @property
    def columns(self) -> list[str]:
        """The columns that these options name."""
        flags = {name: kind.__metadata__[0] for name, kind in Modelling.__annotations__.items()}
        named = [
            value for name, value in vars(self).items() if value and flags[name].metavar == "COLUMN"
        ]
        return [*named, *read_errors(self.errors or "model").columns]


@dataclass(frozen=True)
class Reading:
    encoding: Annotated[str, flag("NAME", "Such as gbk or cp1252; UTF-8 by default.")] = "utf-8"
    separator: Annotated[str | None, flag("CHARACTER", "Between cells; or 'tab' or 'space'.")] = (
        None
    )
    decimal: Annotated[str | None, flag("MARK", "The decimal mark, '.' or ','.")] = None
    header_row: Annotated[int | None, flag("N", "The line of column names, from 1.")] = None
    sheet: Annotated[str | None, flag("NAME", "A workbook's sheet, or an R file's data frame.")] = (
        None
    )
    text: Annotated[list[str] | None, flag("COLUMN", "Keep as text. Repeatable.")] = None
    header: Annotated[
        bool, Option("--header/--no-header", help="With none, columns are numbered.")
    ] = True


@dataclass(frozen=True)
class Results:
    out: Annotated[str | None, flag("FILE", "Save the fit, as netCDF.")] = None
    no_data: Annotated[
        bool, Option("--no-data", help="Leave the training rows out of the saved fit.")
    ] = False
    report: Annotated[str | None, flag("FILE", "Write an HTML report.")] = None
    format: Format = "table"
    prob: Prob = 0.95
    exponentiate: Annotated[
        bool, Option("--exponentiate", help="Show odds, hazard or other ratios.")
    ] = False
    groups: Annotated[bool, Option("--groups", help="Show each group's effects too.")] = False


@dataclass(frozen=True)
class Predictions:
    keep: Annotated[
        list[str] | None, flag("COLUMN", "Copy this column, such as an ID. Repeatable.")
    ] = None
    prob: Prob = 0.95
    kind: Annotated[
        Literal["observation", "mean"], Option(help="What a regression's intervals cover.")
    ] = "observation"
    scale: Annotated[
        Literal["formula", "original"], Option(help="'original' undoes a response like log(y).")
    ] = "formula"
    groups: Annotated[
        Literal["own", "average", "zero", "new"], Option(help="Which group effects the rows get.")
    ] = "own"
    times: Annotated[
        str | None, flag("LIST", "Give the chance of survival to each time, as in '180,365'.")
    ] = None
    no_intervals: Annotated[
        bool, Option("--no-intervals", help="Estimates only, which is faster.")
    ] = False
    sets: Annotated[
        bool, Option("--sets", help="Mark the classes that hold the true one with --prob.")
    ] = False
    costs: Annotated[
        str | None,
        flag("MATRIX", "Choose the cheapest class: a row for each true class, as in '0,1;10,0'."),
    ] = None
    unseen: Annotated[
        Literal["error", "average"] | None,
        Option(help="What a level that training never saw gets. By default, the fit's own rule."),
    ] = None


@dataclass(frozen=True)
class Averaging:
    """The arguments of `means`."""

    by: Annotated[list[str] | None, flag("COLUMN", "Give a result for each value. Repeatable.")] = (
        None
    )
    at_time: Annotated[
        list[float] | None, flag("TIME", "Of the chance to survive past it. Repeatable.")
    ] = None
    up_to: Annotated[
        list[float] | None, flag("TIME", "Of the mean time lived up to it. Repeatable.")
    ] = None
    groups: Annotated[
        Literal["average", "own", "zero", "new"] | None,
        Option(help="Which group effects the rows get. By default, an average over all groups."),
    ] = None
    scale: Annotated[
        Literal["formula", "link"], Option(help="'link' averages the linear predictor.")
    ] = "formula"
    prob: Prob = 0.95


@dataclass(frozen=True)
class Contrasts(Averaging):
    """The arguments of `effects`."""

    kind: Annotated[Literal["difference", "ratio"], Option(help="How to compare.")] = "difference"
    between: Annotated[tuple[str, str] | None, flag("A B", "Compare B with A.")] = None
    pairwise: Annotated[bool, Option("--pairwise", help="Compare every pair of levels.")] = False


def expanding_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass argument as an option of its own."""
    groups, shown = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(group := parameter.annotation, type) and is_dataclass(group):
            groups[name] = group, inspect.signature(group).parameters
            shown += groups[name][1].values()
        else:
            shown.append(parameter)

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in shown])
    gathered.__signature__ = signature  # type: ignore[attr-defined]
    gathered.__annotations__ = {each.name: each.annotation for each in shown}
    return gathered
