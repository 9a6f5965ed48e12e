import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import matplotlib as mpl

import bayeslin as bl
from bayeslin.report import page


def test_reports_in_threads_leave_the_users_settings(line, tmp_path, monkeypatch):
    fit = bl.LinearRegression("y ~ x", method="map").fit(line)
    monkeypatch.setattr(page, "_PICTURES", {})
    fit.report(tmp_path / "first.html")  # imports may add filters of their own
    meeting, take_caption = threading.Barrier(3), page.take_caption

    def take_caption_together(figure):
        """If threads can draw at once, they do."""
        with suppress(threading.BrokenBarrierError):
            meeting.wait(0.5)
            together.append(figure)
        return take_caption(figure)

    together = []
    monkeypatch.setattr(page, "take_caption", take_caption_together)
    with mpl.rc_context({"font.size": 17}):
        before = dict(mpl.rcParams), list(warnings.filters)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(fit.report, [tmp_path / f"{number}.html" for number in range(3)]))
        assert (dict(mpl.rcParams), warnings.filters) == before
    assert not together
