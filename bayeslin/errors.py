"""Everything that bayeslin raises or warns."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_recorders: ContextVar[tuple[tuple[list[str], bool], ...]] = ContextVar("recorders", default=())


class BayeslinError(ValueError):
    """Bad input. The message names the culprit, the cause and what to do."""


class DataError(BayeslinError):
    """A file, table, column or value cannot be used."""


class DataTypeError(DataError, TypeError):
    """A value has a type that no model can use."""


class FormulaError(BayeslinError):
    """A formula is malformed or holds an expression that is not allowed."""


class OptionError(BayeslinError):
    """An argument is invalid, or asks for something that the model does not define."""


class PriorError(OptionError):
    """A prior is invalid, or leaves the posterior improper."""


class SeparationError(BayeslinError):
    """The predictors fix some outcomes exactly, so no maximum-likelihood estimate exists."""


class CollinearityError(BayeslinError):
    """Some columns are combinations of others, so the data do not identify the model."""


class ConvergenceError(BayeslinError):
    """An optimiser or a sampler did not reach an answer."""


class LimitError(BayeslinError):
    """The work would pass one of the stated limits on size or memory."""


class StorageError(BayeslinError):
    """A fit cannot be saved, or a file is not a fit that this version can open."""


class BayeslinWarning(UserWarning):
    """A result that may be wrong, or that is not what it may seem."""


class DataWarning(BayeslinWarning):
    """Rows were dropped, or the data look different from what was probably meant."""


class ConvergenceWarning(BayeslinWarning):
    """The draws may not represent the posterior."""


class CalibrationWarning(BayeslinWarning):
    """Prediction intervals or sets may hold the truth less often than they claim."""


class NarrowIntervalWarning(BayeslinWarning):
    """The data show that the model's intervals are too narrow. It names the `errors=` to use."""


class Unsupported(Exception):
    """A shortcut or an engine does not apply. The message says why, and callers try another."""


def warn(message: str, category: type[BayeslinWarning] = BayeslinWarning) -> None:
    """Warn from the user's own line, however deep the call.

    The message's first sentence says what to do, and the rest what was found.
    """
    recorders = _recorders.get()
    for messages, _ in recorders:
        messages.append(message)
    if all(show for _, show in recorders):
        warnings.warn(message, category, skip_file_prefixes=(str(Path(__file__).parent),))


def remedy_first(message: str) -> str:
    """As a warning, sentences that end on their remedy, as an error's do."""
    found, _, remedy = message.rpartition(". ")
    return f"{remedy} {found}." if found else message


def prefaced(warning: str, context: str) -> str:
    """Say which fit a warning is about, after its remedy."""
    remedy, _, found = warning.partition(". ")
    return f"{remedy}. {context}: {found}" if found else f"{context}: {warning}"


@contextmanager
def recording(*, show: bool = True) -> Iterator[list[str]]:
    """Collect what `warn` says inside. Unlike `catch_warnings`, this is safe among threads."""
    messages: list[str] = []
    token = _recorders.set((*_recorders.get(), (messages, show)))
    try:
        yield messages
    finally:
        _recorders.reset(token)


@contextmanager
def silenced() -> Iterator[None]:
    """What `warn` says inside is neither shown nor recorded."""
    token = _recorders.set((([], False),))
    try:
        yield
    finally:
        _recorders.reset(token)


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote names for a message. `repr` keeps control characters out of terminals."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_folded = {str(each).casefold(): str(each) for each in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def require_choice(argument: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if not (isinstance(value, str) and value in choices):
        raise OptionError(f"{argument}={value!r} is not valid. Use one of {listing(choices, 20)}.")
