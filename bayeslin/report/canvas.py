"""The figure that every plot draws on, and users' text made fit for it."""

from __future__ import annotations

import io
import textwrap
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text
from rich.cells import cell_len, chop_cells

from bayeslin.report.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart, with a purple and a grey.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#555555")
BLUE, ORANGE, GREY = COLOURS[0], COLOURS[1], "#707070"
_WIDTH = 6.4
_NOTE_WIDTH, _TITLE_WIDTH = 88, 64
_GAP = 0.08  # inches
# Tried in turn for characters that the chosen font lacks.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Zen Hei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Arial Unicode MS",
)
# Hold this to change matplotlib's settings or the warning filters. They belong to the process, so
# two threads would each put back what the other had set.
shared_settings = threading.RLock()


class Picture(Figure):
    """A figure that pyplot does not hold, so a notebook shows it once and a loop leaks none."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot and open its window."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()


def panels(count: int, height: float, columns: int = 1, **shared: Any) -> tuple[Figure, list[Axes]]:
    """`height` is that of one row of panels, in inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Picture((_WIDTH, 0.65 + rows * height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).ravel())
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
        each.tick_params(labelsize=9)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(
    figure: Figure, handles: Sequence[Any], names: Sequence[object], title: str = ""
) -> None:
    texts = [label(name) for name in names]
    columns = max(1, 70 // (8 + max(cell_len(text) for text in texts)))
    key = figure.legend(handles, texts, loc="upper center", ncols=columns, frameon=False)
    key.set_title(label(title, 60))


def colour_legend(
    figure: Figure, names: Sequence[str], colours: Sequence[str], title: str = ""
) -> None:
    lines = [Line2D([], [], color=colour, linewidth=2) for colour in colours[: len(names)]]
    legend(figure, lines, names, title)


def finish(figure: Figure, title: str, *notes: str) -> Figure:
    """Add the title and the notes, and give all the text fonts that cover it."""
    note = printable(" ".join(filter(None, notes)))
    lines = textwrap.fill(note, _NOTE_WIDTH * len(note) // cell_len(note))
    figure.supxlabel(_literal(lines), fontsize=8.5, color=GREY)
    heading = figure.suptitle(label(title, _TITLE_WIDTH), y=1, fontsize=11.5)
    installed = set(get_font_names())
    fonts = [*mpl.rcParams["font.family"], *(f for f in _FALLBACK_FONTS if f in installed)]
    for text in figure.findobj(Text):
        text.set(fontfamily=fonts, usetex=False, parse_math=True)  # parsing undoes `_literal`
    _make_room(figure, heading)
    return figure


def _make_room(figure: Figure, title: Text) -> None:
    """A strip for the title and one for the legend, which matplotlib would put in one place."""
    engine: Any = figure.get_layout_engine()
    with shared_settings, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # drawing will say so
        above, *keys = (e.get_window_extent().height / figure.dpi for e in [title, *figure.legends])
    panels = figure.get_figheight() * engine.get()["rect"][3]
    below = panels + sum(keys) + _GAP
    height = below + (above + _GAP) * bool(title.get_text())
    figure.set_figheight(height)
    engine.set(rect=(0, 0, 1, panels / height))
    title.set_y(1 - _GAP / height)
    for key in figure.legends:
        key.set_bbox_to_anchor((0, 0, 1, below / height), figure.transFigure)


def take_caption(figure: Figure) -> tuple[str, str]:
    """Remove the title and the notes from a figure, for a page that sets them in its own type."""
    title, note = figure.get_suptitle(), figure.get_supxlabel()
    _make_room(figure, figure.suptitle("", y=1))
    figure.supxlabel("")
    return title.replace(r"\$", "$").replace("\n", " "), note.replace(r"\$", "$")


def label(name: object, width: int = 30, most: int = 2) -> str:
    """A user's label on `most` lines. A longer one loses its middle, as ends tell most."""
    text = printable(name)
    lines = chop_cells(text, width)
    by_words = textwrap.wrap(text, width)
    if 1 < len(by_words) <= most and max(map(cell_len, by_words)) <= width:
        lines = by_words
    if len(lines) > most:
        lines = [*lines[: most - 1], "…" + chop_cells(text[::-1], width - 1)[0][::-1]]
    return _literal("\n".join(lines))


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def percent(prob: float) -> str:
    return f"{100 * prob:.6g}%"


def capped(shown: int, total: int, what: str, remedy: str = "") -> str:
    """The note that owns up to a cap, if it was reached."""
    return f"Showing {shown:,} of {total:,} {what}{remedy}." if shown < total else ""
