"""The figures of docs/errors.md. `-s` prints them."""

import pytest

from tests.intervals.cases import COVERED, HALF_AS_WIDE, correct

pytestmark = pytest.mark.calibration
# These fall short of the aims, 92% and 95%, for reasons that the page gives.
LEAST_COVERAGE = {"AER/CreditCard": 0.88, "AER/RecreationDemand": 0.88}
LEAST_POWER = {"slopes vary in 10 groups": 0.65, "heavy-tailed costs": 0.9}


@pytest.mark.parametrize("method", ["map", "sample"])
@pytest.mark.parametrize("name", COVERED)
def test_coverage(name, method):
    case = COVERED[name]()
    covered = case.slopes(250, method=method, errors=case.errors).covers.mean()
    print(f"{name}, {method}: {covered:.1%}")
    assert covered >= LEAST_COVERAGE.get(name, 0.92)


@pytest.mark.parametrize("name", HALF_AS_WIDE)
def test_the_check_finds_an_interval_that_is_half_as_wide(name):
    found = HALF_AS_WIDE[name].slopes(200, method="map")
    ratio = found.estimate.std() / (found.sd**2).mean() ** 0.5
    print(f"{name}: {found.fired.mean():.1%}, where the sd should be {ratio:.1f} times as large")
    assert ratio < 2.5
    assert found.fired.mean() >= LEAST_POWER.get(name, 0.95)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson", "gamma"])
@pytest.mark.parametrize(("rows", "skewed"), [(30, True), (100, True), (400, False), (400, True)])
def test_the_check_spares_correct_models(family, rows, skewed):
    fired = correct(family, rows, skewed).slopes(150, method="map").fired.mean()
    print(f"{family}, {rows} rows, skewed={skewed}: {fired:.1%}")
    assert fired <= 0.03
