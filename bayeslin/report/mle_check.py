"""The MLE check as users hold it: printable, and able to draw itself."""

from __future__ import annotations

from typing import Any

from bayeslin.analysis.mle_check import MleFindings
from bayeslin.report.text import escaped, format_table, in_notebook, table_text, wrapped

_MOST_ROWS = 60


class MleCheck(MleFindings):
    """What `compare_mle` returns.

    Attributes
    ----------
    table
        Each parameter's `mle`, `mle_se`, `mle_lower` and `mle_upper` (NaN if there is no MLE);
        its `posterior`, `posterior_sd`, `posterior_lower` and `posterior_upper`; the `shift`
        between them in posterior sds; and `width_ratio`, the posterior interval's width over the
        MLE's.
    agrees
        Whether every shift is within 0.25 and every ratio within 0.8 to 1.25, allowing for
        Monte Carlo error.
    reasons
        One sentence for each cause of disagreement, or of an agreement that is only luck.
        "Near separation" means that, under a preset prior, the MLE makes at most 15% of the errors
        that always guessing the commonest class would.
    predictions
        The `mean` and `max` absolute difference between the two fits' predictions, on up to 2,000
        rows.
    notes
        What was compared, and on which rows.

    Examples
    --------
    >>> line.compare_mle().agrees
    False
    """

    def plot(self) -> Any:
        """Draw each parameter's two intervals.

        Examples
        --------
        >>> figure = odds.compare_mle().plot()
        """
        from bayeslin.report.estimates import plot_mle_check

        return plot_mle_check(self.table, self._labels)

    def _footnotes(self) -> list[str]:
        hidden = len(self.table) - _MOST_ROWS
        return [f"The table has {hidden:,} more rows."] * (hidden > 0) + self.notes

    def __repr__(self) -> str:
        reasons = [wrapped(reason, "- ") for reason in self.reasons]
        table = table_text(self.table[:_MOST_ROWS].dropna(axis=1, how="all"))
        return "\n".join([self.verdict, *reasons, "", table, "", *map(wrapped, self._footnotes())])

    def _repr_html_(self) -> str:
        reasons = "".join(f"<li>{escaped(reason)}</li>" for reason in self.reasons)
        table = format_table(self.table[:_MOST_ROWS]).to_html(border=0)
        notes = "<br>".join(map(escaped, self._footnotes()))
        return in_notebook(self.verdict, f"<ul>{reasons}</ul>{table}<p>{notes}</p>")
