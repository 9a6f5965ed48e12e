"""One file for each family. Importing a file registers it, and every file here is imported.

What only some families do is a small class to inherit beside `Family`:

- `Differentiable`, for slopes and curvatures in the family's own parameters.
- `Tails` or `TailsFromDensity`, for censoring without SciPy's distribution or differences.
- `LocationScale`, which is both of those for `eta` plus `sigma` times standard noise.
- `PointMasses`, for a continuous family that may also be exactly 0 or 1.
- `Lifetime`, for survival curves, and `ClassFamily`, for a response that is a class.
- Those of `abilities.py`: statistics of the response, other kinds of separation, a faster sum.

Cox's risk sets are running sums (`linalg/intervals.py`), and its cross-validation leaves out events
(`data/events.py`). Its baseline is no parameter: `regression/step_baseline.py` estimates it after
the fit, and `prediction/step_curves.py` adds its uncertainty. The shared tests need a distribution
for each row, so conditional families have theirs in `tests/strata/`.
"""

import importlib
import pkgutil

from bayeslin.errors import require_choice
from bayeslin.families.base import FAMILIES, Family

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")


def find_family(name: str, link: str | None) -> type[Family]:
    require_choice("family", name, FAMILIES)
    links = FAMILIES[name]
    if link is None:
        return next(iter(links.values()))
    require_choice("link", link, links)
    return links[link]
