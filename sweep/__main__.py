"""Hold default posteriors on public tables against independent answers.

A posterior is off if a slope is over 0.5 standard errors from the answer, or its sd is under 75% of
the standard error. The sweep passes if, among models with ten rows for each coefficient, at most
0.5% are off and each of those warns. A fit that fails counts as off, however few its rows.

The rules in `choose.py` picked `models.csv` without seeing a fit. The answer is an MLE from
statsmodels. Parametric survival models, ordered betas, and groups in binary or count models have
our own MLE instead, with the likelihood's own standard errors, which the tests hold against R.

Skew can part a correct mean from the MLE, so such a mean is compared again with a flat prior's. If
that fails or takes 10 s, the mode is compared with the MLE. With groups, either comparison will do.
An sd that falls short by under three Monte Carlo errors is measured again, from 8 times the draws.
The rows that count are the events for survival, and the rarer side of the most even cut for
classes. 60 s of CPU is a failure. Models with no valid MLE, such as separated ones, are set apart.

Every result goes to `build/sweep.csv`. A whole run takes about five minutes on two cores. For a
part: `make sweep ARGS="--kind ordinal --share 0.2 --seed 1 --processes 1"`.
"""

from __future__ import annotations

import argparse
import csv
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, fields
from pathlib import Path

import joblib
import numpy as np
import pandas as pd

from sweep.answers import KINDS
from sweep.judge import ROWS_EACH, Verdict, judge
from sweep.models import Model, listed

MOST_OFF = 0.005


def is_silent(warned: list[str]) -> bool:
    """A remark on the data, or another library's warning, says nothing of the posterior."""
    return not any(each.startswith(("BayeslinWarning", "ConvergenceWarning")) for each in warned)


def tally(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Each model's part in the counts."""
    outcome, enough = verdicts["outcome"], verdicts["rows_each"] >= ROWS_EACH
    failed, answered, off = outcome == "failed", outcome != "no answer", outcome == "off"
    counts = {
        "models": True,
        "no answer": ~answered,
        "judged": failed | enough & answered,
        "skewed": enough & (outcome == "skewed"),
        "off": enough & off,
        "silent": enough & off & verdicts["warnings"].map(is_silent),
        "failed": failed,
        "few rows": ~enough & answered & ~failed,
        "few, off": ~enough & off,
    }
    return pd.DataFrame(counts)


def passes(counts: pd.DataFrame) -> bool:
    total = counts.sum()
    few_off = total["off"] + total["failed"] <= MOST_OFF * total["judged"]
    return bool(total["judged"] and few_off and not total["silent"])


def _gist(warning: str) -> str:
    """Without the names and numbers that differ from fit to fit."""
    return re.sub(r"(?<= )'[^']*'(, '[^']*')*|(?<=\()\w+|\d[\d.,e+-]*", "_", warning)[:240]


def _list(title: str, verdicts: pd.DataFrame) -> None:
    print(f"\n{title}: {len(verdicts)}")
    for v in verdicts.itertuples():
        said = "silent" if is_silent(v.warnings) else "warned"
        found = f", {v.gap:.2f} se away, sd {v.sd_ratio:.0%}, {said}" * (v.outcome == "off")
        print(f"  {v.kind}, {v.table}, {v.formula}: {v.reason[:200]}{found}")


def show(verdicts: pd.DataFrame, counts: pd.DataFrame) -> None:
    by_kind = counts.groupby(verdicts["kind"]).sum().reindex(list(KINDS)).dropna().astype(int)
    by_kind.loc["all"] = by_kind.sum()
    print(by_kind.assign(against=[*(KINDS[k].source for k in by_kind.index[:-1]), ""]).to_string())
    _list("Off", verdicts[counts["off"]])
    _list("Failed", verdicts[counts["failed"]])
    print("\nNo answer:")
    for reason, count in verdicts.loc[counts["no answer"], "reason"].value_counts().items():
        print(f"  {count:4d}  {reason}")
    _show_warnings(verdicts.loc[verdicts["outcome"].isin(["sound", "skewed"]), "warnings"])


def _show_warnings(by_fit: pd.Series) -> None:
    each, said = by_fit.map(len), [warning for warned in by_fit for warning in warned]
    print(
        f"\nOf the {len(each):,} sound fits, {sum(each == 0):,} give no warning, "
        f"{sum(each == 1):,} give one and {sum(each > 1):,} give more. By class, then by cause:"
    )
    classes, gists = Counter(w.partition(":")[0] for w in said), Counter(map(_gist, said))
    for gist, count in [*classes.most_common(), *gists.most_common()]:
        print(f"  {count:4d}  {gist}")


def select(kinds: list[str] | None, share: float, seed: int) -> list[Model]:
    models = listed()
    drawn = np.random.default_rng(seed).random(len(models)) < share
    return [m for m, keep in zip(models, drawn, strict=True) if keep and m.kind in (kinds or KINDS)]


def run(models: list[Model], processes: int, output: Path) -> Iterator[Verdict]:
    """Each verdict is written as it comes, so a run that is stopped keeps what it found."""
    output.parent.mkdir(parents=True, exist_ok=True)
    in_parallel = joblib.Parallel(processes, return_as="generator")
    with output.open("w", buffering=1, encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Verdict)])
        writer.writeheader()
        for verdict in in_parallel(map(joblib.delayed(judge), models)):
            writer.writerow(asdict(verdict) | {"warnings": "\n".join(verdict.warnings)})
            yield verdict


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m sweep", description=__doc__)
    parser.add_argument("--kind", action="append", choices=KINDS, help="may be repeated")
    parser.add_argument("--share", type=float, default=1.0, help="of the models, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="of that draw")
    parser.add_argument("--processes", type=int, default=joblib.cpu_count())
    parser.add_argument("--output", type=Path, default=Path("build/sweep.csv"))
    arguments = parser.parse_args()
    models = select(arguments.kind, arguments.share, arguments.seed)
    if not models:
        parser.error("No model was chosen. Raise --share.")

    verdicts = pd.DataFrame(run(models, arguments.processes, arguments.output))
    counts = tally(verdicts)
    show(verdicts, counts)
    wrong, judged = counts["off"].sum() + counts["failed"].sum(), counts["judged"].sum()
    print(
        f"\n{'PASSED' if passes(counts) else 'FAILED'}: {wrong:,} of {judged:,} are off or failed, "
        f"where {MOST_OFF:.1%} may be; {counts['silent'].sum():,} silently, where none may be. "
        f"Every model is in {arguments.output}."
    )
    return 0 if passes(counts) else 1


if __name__ == "__main__":
    sys.exit(main())
