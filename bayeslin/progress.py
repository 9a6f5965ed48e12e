"""One progress bar on stderr, which appears once work has lasted a second."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from bayeslin.errors import OptionError

_PATIENCE_SECONDS = 1.0


class _Bar:
    def __init__(self) -> None:
        from rich.console import Console
        from rich.progress import Progress, TextColumn, TimeElapsedColumn

        text = TextColumn("{task.description}", markup=False)  # labels have square brackets
        columns = text, *Progress.get_default_columns()[1:3], TimeElapsedColumn()
        console = Console(stderr=True)
        self.display = Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self.display.add_task("Working", total=None)
        # Its fields are set directly, since `update` would stop the clock at the first full count.
        (self.task,) = self.display.tasks
        self.counting = False

    def show_until(self, finished: threading.Event) -> None:
        if finished.wait(_PATIENCE_SECONDS):
            return
        if not self.display.console.is_jupyter:
            with self.display:
                finished.wait()
            return
        # Rich's own live display needs ipywidgets in a notebook, and warns without it.
        from IPython.display import DisplayHandle

        output = DisplayHandle()
        output.display(self.display)
        while not finished.wait(0.25):
            output.update(self.display)
        output.update({"text/plain": ""}, raw=True)


_bar: ContextVar[Any] = ContextVar("bar", default=None)


@contextmanager
def showing(progress: object) -> Iterator[None]:
    """Let the work inside report its progress, as the `progress=` argument says."""
    if progress not in ("auto", True, False):
        raise OptionError(f"progress={progress!r} is not valid. Use 'auto', True or False.")
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    if _bar.get() is not None or not (watched if progress == "auto" else progress):
        yield
        return
    bar, finished = _Bar(), threading.Event()
    token, painter = _bar.set(bar), threading.Thread(target=bar.show_until, args=[finished])
    painter.start()
    try:
        yield
    finally:
        finished.set()
        _bar.reset(token)
        painter.join()


def stage(description: str) -> None:
    if (bar := _bar.get()) is not None and not bar.counting:
        bar.task.description = description


@contextmanager
def counting(total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes how much is done. The outermost count owns the bar."""
    bar = _bar.get()
    if bar is None or bar.counting:
        yield lambda done: None
        return
    description = bar.task.description

    def report(done: int) -> None:
        bar.task.completed, bar.task.total = done, total
        if total is None:
            bar.task.description = f"{description}, batch {done:,}"

    bar.counting = True
    try:
        yield report
    finally:
        bar.counting, bar.task.total, bar.task.description = False, None, description


def track[T](items: Iterable[T], total: int | None) -> Iterator[T]:
    with counting(total) as report:
        for done, item in enumerate(items, 1):
            yield item
            report(done)
