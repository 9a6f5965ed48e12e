"""One file for each family. Importing a file registers it, and every file here is imported."""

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
