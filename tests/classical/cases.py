import pytest

from tests.models import CASES, GROUP_CASES


def each_of(quick, without):
    """Parametrise a test by every `case`. Those that are not `quick` are left to the sweep."""
    chosen = [
        pytest.param(case, id=name, marks=[pytest.mark.calibration] * (name not in quick))
        for name, case in (CASES | GROUP_CASES).items()
        if name not in without
    ]
    return pytest.mark.parametrize("case", chosen)
