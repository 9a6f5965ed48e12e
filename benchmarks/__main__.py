"""Run bayeslin and its peers side by side, and rewrite the table and chart in docs/.

Each section has its own process. Run nothing else meanwhile.
"""

import argparse
import importlib
import json
import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import ROOT, Result

SECTIONS = {
    "sampling": ("sampling", "measure"),
    "groups": ("sampling", "measure_groups"),
    "mixed": ("mixed", "measure"),
    "smooths": ("mixed", "measure_smooth"),
    "surfaces": ("surfaces", "measure_time"),
    "curves": ("surfaces", "measure_error"),
    "survival": ("survival", "measure"),
    "cox": ("survival", "measure_cox"),
    "visits": ("visits", "measure"),
    "zeros": ("zeros", "measure"),
    "large": ("large", "measure"),
    "absorbed": ("absorbed", "measure"),
    "series": ("series", "measure"),
    "wide": ("wide", "measure"),
    "predicting": ("serving", "measure_against_fitting"),
    "serving": ("serving", "measure"),
    "intervals": ("calibration", "measure_intervals"),
    "sets": ("calibration", "measure_sets"),
    "check": ("check", "measure"),
    "analysis": ("analysis", "measure"),
    "cliffs": ("cliffs", "measure"),
    "command": ("command", "measure"),
    "scale": ("scale", "measure"),
}
STORE, PAGE = ROOT / "benchmarks" / "results.json", ROOT / "docs" / "benchmarks.md"
HEADER = "| Work | bayeslin | Against | Ratio | Note |\n" + "|---" * 5 + "|"


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if value < 1e6 else f"{value:,.0f}"


def page_row(result: Result) -> str:
    cells = (
        result.work,
        f"{number(result.ours)} {result.unit}",
        f"{result.peer_name}: {number(result.peer)} {result.unit}",
        f"{number(result.ratio)}x",
        result.note,
    )
    return f"| {' | '.join(cells)} |"


def row(result: Result) -> str:
    """For the terminal, which also shows the targets that were missed."""
    bound = f"{'≥' if result.higher_is_better else '≤'} {result.target:g}x"
    return page_row(result) + ("" if result.met else f" MISSED: {bound}")


def draw(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    rates = [result for result in results if result.higher_is_better]
    figure = Figure(figsize=(8, 0.45 * len(rates) + 1.2), layout="constrained")
    axes, places = figure.subplots(), range(len(rates))
    axes.hlines(places, [r.peer for r in rates], [r.ours for r in rates], color="0.8", zorder=0)
    axes.scatter([r.peer for r in rates], places, color="0.45", label="peer")
    axes.scatter([r.ours for r in rates], places, color="#1f6fb2", label="bayeslin")
    for place, result in enumerate(rates):
        axes.annotate(f"  {number(result.ratio)}x", (result.ours, place), va="center")
    axes.set_yticks(places, [f"{r.work}\nvs {r.peer_name}" for r in rates], fontsize=8)
    axes.set(xscale="log", xlabel="least bulk, tail or sd ESS per second of the whole fit")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    figure.savefig(path, dpi=110, metadata={"Software": None})


def stored() -> dict[str, list[dict]]:
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def run_section(name: str, shrink: int) -> None:
    module, function = SECTIONS[name]
    results = []
    for result in getattr(importlib.import_module(f"benchmarks.{module}"), function)(shrink):
        print(row(result), flush=True)
        results.append(asdict(result))
    if shrink == 1:
        STORE.write_text(json.dumps(stored() | {name: results}, indent=1) + "\n")


def publish() -> None:
    page = PAGE.read_text(encoding="utf-8")
    sections = {name: [Result(**each) for each in results] for name, results in stored().items()}
    for name, results in sections.items():
        table = "\n".join([HEADER, *map(page_row, results)])
        page = re.sub(
            rf"(<!-- {name} -->).*?(<!-- end -->)", rf"\1\n\n{table}\n\n\2", page, flags=re.S
        )
    PAGE.write_text(page, encoding="utf-8")
    draw(
        [r for name in SECTIONS for r in sections.get(name, [])],
        PAGE.parent / "images" / "benchmarks.png",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--shrink", type=int, default=1, help="divide the rows, and record nothing")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        run_section(arguments.sections[0], arguments.shrink)
    else:
        print(HEADER, flush=True)
        for section in arguments.sections:
            command = ["-m", "benchmarks", section, "--here", f"--shrink={arguments.shrink}"]
            subprocess.run([sys.executable, *command], check=True)
        if arguments.shrink == 1:
            publish()
