"""How often robust intervals cover, and how often the check fires. `-s` prints the figures.

Each public table is taken as a population, and its own MLE as the truth. These are the percentages
of 250 samples of 400 rows in which the MLE's 95% interval, with `errors="robust"`, covers the first
slope. Each is uncertain by about 1.4.

- Normal: diamonds 94, ames 97, flights 96, CPS1988 96, SLID 96, Boston 96, Wage 96, Hitters 95,
  HousePrices 94, CreditCard 91.
- Poisson: NMES1988 97, DoctorVisits 96, Affairs 96, RecreationDemand 89.
- Logistic: Default 99, Wells 94.
- Gamma, negative binomial: RandHIE 98, Medicaid1986 95.

The two under 94 miss nearly always on one side. With dependent rows, in 250 samples, the posterior
covers:

- Placebo laws on plm's Cigar, with state and year effects; 5 of 46 states treated, with
  `cluster(state)`: 97.
- 3 of 12 treated, with `cluster(state)`: 99.
- x and the noise both AR(1) with ρ = 0.8; 100 rows, with `serial(year)`: 94.
- ρ = 0.9; 1,000 rows, with `serial(year)`: 97.

The check fires in 0% to 2% of 150 fits of each of 16 correct models: normal, logistic, Poisson and
gamma, of 30 to 400 rows, most with skewed columns. With 400 rows and an interval about half as wide
as it should be, it fires in these percentages of 200 fits:

- Spread that grows with x or with a skewed x; a noisy tenth of the rows: 100, 96, 100.
- Overdispersed counts; log-normal costs fitted as gamma: 100, 93.
- A series; a panel with memory: 100, 100.
- Slopes that vary among 40 groups; among 10, which are too few to show it reliably: 99, 74.
"""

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
