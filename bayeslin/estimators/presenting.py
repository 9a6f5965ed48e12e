"""The methods that turn a fit into pictures and a page."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bayeslin.atomic import replacing
from bayeslin.decision import probability
from bayeslin.errors import OptionError
from bayeslin.estimators.fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presenting(Fitted):
    def plot(
        self,
        kind: str = "coefficients",
        names: str | Sequence[str] | None = None,
        *,
        by: str | None = None,
        prob: float | None = None,
        data: Any = None,
        y: Any = None,
    ) -> Figure:
        """A matplotlib figure. A notebook displays it; a script calls `savefig` or `show` on it.

        Parameters
        ----------
        kind
            `"coefficients"`, `"mle"`, `"trace"`, `"rank"`, `"predictive"`, `"calibration"`,
            `"effect"`, `"boundary"`, `"projection"` or `"loss"`.
        names
            The parameters to show; for `"effect"` and `"boundary"`, the predictors to vary.
        by
            For `"effect"`, a predictor whose values each get a curve.
        prob
            The probability of intervals and bands, 0.95 by default.
        data, y
            Rows to use in place of the training rows. With a formula, `data` holds the response.

        Examples
        --------
        >>> figure = posterior.plot("effect", "x")
        >>> figure.savefig("effect.png")
        >>> figure.axes[0].get_ylabel()
        'Mean y'
        """
        from bayeslin.report.plots import draw

        prob = None if prob is None else probability("prob", prob)
        with self._using_fit("plot") as fit:
            return draw(fit, kind, data, y, names=names, by=by, prob=prob)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML page that works offline: the verdict, the estimates and the plots.

        Examples
        --------
        >>> from pathlib import Path
        >>> line.report("line.html")
        >>> "Linear regression" in Path("line.html").read_text(encoding="utf-8")
        True
        """
        from bayeslin.report.page import render

        if not isinstance(path, str | os.PathLike):
            raise OptionError(f"path={path!r} is not valid. Name a file, such as 'report.html'.")
        with self._using_fit("report") as fit, replacing(path) as temporary:
            temporary.write_text(render(fit), encoding="utf-8", errors="backslashreplace")
