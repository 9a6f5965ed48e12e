"""The commands and their arguments. Each imports what it needs when it runs."""

from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

import bayeslin as bl
from bayeslin.cli.options import (
    Averaging,
    Contrasts,
    Format,
    Modelling,
    Predictions,
    Prob,
    Reading,
    Results,
    expanding_groups,
    flag,
)

app = Typer(add_completion=False, rich_markup_mode=None)

Data = Annotated[
    list[str],
    Argument(metavar="DATA", help="Data files, a folder, a glob, or - for stdin."),
]
Formula = Annotated[str, Argument(metavar="FORMULA", help='In quotes, such as "y ~ x1 + x2".')]
Saved = Annotated[str, Argument(metavar="FIT", help="A fit saved with --out.")]
Several = Annotated[list[str], Argument(metavar="FIT", help="Fits saved with --out.")]


@app.callback(invoke_without_command=True)
def overview(
    context: Context,
    version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Bayesian linear models: the MLE and the full posterior from one tool."""
    if version:
        print(f"bayeslin {bl.__version__}")
    elif context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
@expanding_groups
def fit(
    data: Data,
    formula: Formula,
    modelling: Modelling,
    results: Results,
    reading: Reading,
    stream: Annotated[
        bool, Option("--stream", help="Read in batches, as happens anyway past the memory.")
    ] = False,
    scheduler: Annotated[str | None, flag("ADDRESS", "Fit on this Dask cluster.")] = None,
    calibrate_on: Annotated[
        list[str] | None, flag("FILE", "Calibrate on these held-out rows. Repeatable.")
    ] = None,
) -> None:
    """Fit a model and print its estimates."""
    from bayeslin.cli import fitting, output, sources

    source = sources.DataFiles.find(data, reading, formula, modelling.columns)
    held_out = sources.DataFiles.find(calibrate_on, reading) if calibrate_on else None
    inputs = [*source.paths, *(held_out.paths if held_out else ()), modelling.prior or ""]
    output.check_results(results, inputs)
    with source.opened(stream) if scheduler is None else source.on_cluster(scheduler) as rows:
        fitted = fitting.fit(rows, formula, modelling)
        output.deliver(fitting.calibrate(fitted, held_out) if held_out else fitted, results)


@app.command()
@expanding_groups
def predict(
    saved: Saved,
    data: Data,
    predictions: Predictions,
    reading: Reading,
    out: Annotated[str | None, flag("FILE", "Write here instead of to stdout.")] = None,
    format: Annotated[Literal["csv", "json"], Option(help="What to write.")] = "csv",
) -> None:
    """Predict new rows from a saved fit, with intervals."""
    from bayeslin.cli import output, predicting, sources

    source = sources.DataFiles.find(data, reading)
    output.check_destinations({"--out": out}, [saved, *source.paths])
    output.write_rows(predicting.by_batch(bl.load(saved), source, predictions), out, format)


@app.command()
@expanding_groups
def effects(
    saved: Saved,
    column: Annotated[str, Argument(metavar="COLUMN", help="The predictor to change.")],
    contrasts: Contrasts,
    reading: Reading,
    data: Annotated[list[str] | None, flag("FILE", "Average over these rows instead.")] = None,
    format: Format = "table",
) -> None:
    """Show a column's average effect, from a saved fit."""
    from bayeslin.cli import questioning, sources

    source = sources.DataFiles.find(data, reading) if data else None
    questioning.print_answer(bl.load(saved), column, source, contrasts, format)


@app.command()
@expanding_groups
def means(
    saved: Saved,
    averaging: Averaging,
    reading: Reading,
    data: Annotated[list[str] | None, flag("FILE", "Average over these rows instead.")] = None,
    format: Format = "table",
) -> None:
    """Show adjusted means or survival, from a saved fit."""
    from bayeslin.cli import questioning, sources

    source = sources.DataFiles.find(data, reading) if data else None
    questioning.print_answer(bl.load(saved), None, source, averaging, format)


@app.command()
@expanding_groups
def check(
    data: Data,
    formula: Formula,
    modelling: Modelling,
    reading: Reading,
    format: Format = "table",
    report: Annotated[str | None, flag("FILE", "Write an HTML report.")] = None,
) -> None:
    """Compare the MLE with the posterior."""
    from bayeslin.cli import fitting, output, sources

    source = sources.DataFiles.find(data, reading, formula, modelling.columns)
    output.check_destinations({"--report": report}, [*source.paths, modelling.prior or ""])
    fitted = fitting.fit(source.table(), formula, modelling)
    comparison = fitted.compare_mle()
    if report is not None:
        fitted.report(report)
    output.print_comparison(comparison, format)


@app.command()
@expanding_groups
def compare(
    saved: Several,
    reading: Reading,
    data: Annotated[list[str] | None, flag("FILE", "Score held-out rows, in place of LOO.")] = None,
    folds: Annotated[int | None, flag("N", "Refit on this many folds, in place of LOO.")] = None,
    by: Annotated[str | None, flag("COLUMN", "Refit, leaving out whole groups.")] = None,
    time: Annotated[str | None, flag("COLUMN", "Refit, predicting from earlier rows.")] = None,
    format: Format = "table",
) -> None:
    """Rank saved fits by how well they predict."""
    from bayeslin.cli import comparing, output, sources

    source = sources.DataFiles.find(data, reading) if data else None
    output.print_ranking(comparing.ranking(saved, source, folds, by, time), format)


@app.command()
def anova(
    saved: Several,
    test: Annotated[
        Literal["wald", "likelihood-ratio"] | None, Option(help="By default, the model decides.")
    ] = None,
    format: Format = "table",
) -> None:
    """Test a saved fit's terms, or nested fits."""
    from bayeslin.cli import classical

    classical.print_anova(saved, test, format)


@app.command()
def table(
    saved: Several,
    name: Annotated[list[str] | None, flag("TEXT", "A column's heading. One for each fit.")] = None,
    format: Annotated[
        Literal["text", "markdown", "html", "latex"], Option(help="What to print.")
    ] = "text",
    prob: Prob = 0.95,
    exponentiate: Annotated[bool, Option("--exponentiate", help="Show odds or rate ratios.")] = (
        False
    ),
    spread: Annotated[
        Literal["interval", "sd"], Option(help="What goes beneath each estimate.")
    ] = "interval",
    stars: Annotated[bool, Option("--stars", help="Mark an MLE's small p-values.")] = False,
    digits: Annotated[int, Option(metavar="N", help="The least number of decimals.")] = 2,
    max_levels: Annotated[int, Option(metavar="N", help="Fold a factor with more levels.")] = 12,
) -> None:
    """Set saved fits side by side, for a paper."""
    from bayeslin.cli import classical

    options = {"exponentiate": exponentiate, "spread": spread, "stars": stars, "digits": digits}
    classical.print_table(saved, name, format, prob=prob, max_levels=max_levels, **options)


@app.command()
@expanding_groups
def residuals(
    saved: Saved,
    reading: Reading,
    kind: Annotated[
        Literal["response", "pearson", "deviance", "quantile", "martingale"],
        Option(help="Which residuals."),
    ] = "response",
    data: Annotated[list[str] | None, flag("FILE", "These rows, not the training rows.")] = None,
    out: Annotated[str | None, flag("FILE", "Write here instead of to stdout.")] = None,
    format: Annotated[Literal["csv", "json"], Option(help="What to write.")] = "csv",
) -> None:
    """Write each row's residual, from a saved fit."""
    from bayeslin.cli import classical, output, sources

    source = sources.DataFiles.find(data, reading) if data else None
    output.check_destinations({"--out": out}, [saved, *(source.paths if source else ())])
    classical.write_residuals(saved, source, kind, out, format)


@app.command()
@expanding_groups
def run(
    spec: Annotated[
        str, Argument(metavar="SPEC", help="A TOML file, or a bundled name such as logistic.")
    ],
    results: Results,
    seed: Annotated[int | None, flag("N", "Replaces the spec's seed.")] = None,
) -> None:
    """Fit, diagnose and predict as a spec says."""
    from bayeslin.cli import specs

    specs.run(specs.Spec.read(spec), results, seed)


@app.command()
@expanding_groups
def update(
    saved: Saved,
    data: Data,
    reading: Reading,
    out: Annotated[str | None, flag("FILE", "Save here instead of replacing FIT.")] = None,
    weights: Annotated[str | None, flag("COLUMN", "By default, the fit's own.")] = None,
    format: Format = "table",
) -> None:
    """Add new rows to a saved fit, exactly."""
    from bayeslin.cli import fitting, output, sources

    source = sources.DataFiles.find(data, reading)
    results = Results(out=saved if out is None else out, format=format)
    output.check_results(results, source.paths)
    output.deliver(fitting.update(bl.load(saved), source, weights), results)
