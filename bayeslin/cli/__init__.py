"""The command line. Only this file, `commands` and `options` are imported for `--help`."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

import typer

from bayeslin.cli.commands import app
from bayeslin.errors import BayeslinError, BayeslinWarning

BAD_INPUT, INTERRUPTED = 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected results are UTF-8 in any locale, so that they can be read back.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="replace")
    if arguments is None:  # the process is ours
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so, clean up
        # Arrow's own allocator reserves a gigabyte, which counts against a cap on memory.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        # Or Python spends a tenth of a small fit's time collecting modules on its way out.
        atexit.register(gc.freeze)
    said: set[str] = set()

    def show_once(message: Warning | str, *_: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say(f"Warning: {message}")

    try:
        with warnings.catch_warnings(action="always", category=BayeslinWarning):
            warnings.showwarning = show_once  # type: ignore[assignment]
            command = typer.main.get_command(app)
            return command.main(arguments, "bayeslin", standalone_mode=False) or 0
    except BayeslinError as error:
        problem = str(error)
    except typer.TyperException as error:
        problem = f"{error.format_message().rstrip()} See --help."
    except MemoryError:
        problem = "The memory ran out. Use fewer --draws, predictors, levels or classes."
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        problem = str(error)
    _say(f"Error: {problem}")
    return BAD_INPUT


def _say(message: str) -> None:
    # Spells out control characters, without the import of pandas that `printable` would cost.
    line = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in message)
    print(line, file=sys.stderr)
