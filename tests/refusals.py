"""Letting a test accept a refusal, but only one that it names."""

import re
from contextlib import contextmanager

import bayeslin as bl


@contextmanager
def or_refused(expected):
    """`expected` maps each kind of error to patterns, one of which its message must match."""
    try:
        yield
    except bl.BayeslinError as error:
        patterns = [p for kind, some in expected.items() if isinstance(error, kind) for p in some]
        if "\n" in str(error) or not any(re.search(p, str(error)) for p in patterns):
            raise
