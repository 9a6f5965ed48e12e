"""Every public name is permanent, so a change to the surface has to be made twice.

After a deliberate addition, `python -m tests.test_public_api` rewrites the snapshot.
"""

import dataclasses
import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import pytest
import typer

import bayeslin as bl
from bayeslin.analysis.diagnosis import Diagnosis
from bayeslin.cli.commands import app
from bayeslin.report.fits_table import FitsTable
from bayeslin.report.mle_check import MleCheck

SNAPSHOT = Path(__file__).with_name("public_api.txt")
ENGINES = {f"bl.engines.{name}": getattr(bl.engines, name) for name in bl.engines.__all__}
PUBLIC = (
    {f"bl.{name}": getattr(bl, name) for name in bl.__all__ if name != "engines"}
    | ENGINES
    | {"compare_mle()": MleCheck, "diagnose()": Diagnosis, "table()": FitsTable}
)
# Users build these and pass them in. Only the library calls their methods.
ONLY_CONSTRUCTED = {bl.Parameter, *ENGINES.values()}


def is_exception(thing):
    return inspect.isclass(thing) and issubclass(thing, Exception)


def members(thing):
    """The public attributes that bayeslin defines, without those that scikit-learn adds."""
    if not inspect.isclass(thing) or thing in ONLY_CONSTRUCTED:
        return {}
    ours = [base for base in thing.__mro__ if base.__module__.startswith("bayeslin.")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    routing = {name for name in names if name.startswith("set_") and name.endswith("_request")}
    return {name: getattr(thing, name) for name in sorted(names - routing)}


def signature(function):
    found = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return str(inspect.Signature([each for each in bare if each.name != "self"]))


def python_lines():
    yield f"bl.__all__: {', '.join(bl.__all__)}"
    yield f"bl.engines.__all__: {', '.join(bl.engines.__all__)}"
    shared = members(bl.Estimator)
    for name, thing in PUBLIC.items():
        if is_exception(thing):
            yield f"{name} < {', '.join(base.__name__ for base in thing.__bases__)}"
        elif thing is FitsTable:
            yield name
        elif name.endswith("()"):
            names = (field.name for field in dataclasses.fields(thing))
            yield f"{name}: {', '.join(each for each in names if not each.startswith('_'))}"
        else:
            yield name + signature(thing)
        inherits = inspect.isclass(thing) and bl.Estimator in thing.__mro__[1:]
        if inherits:
            yield "    < Estimator"
        for attribute, value in members(thing).items():
            if not (inherits and inspect.unwrap(value) is inspect.unwrap(shared.get(attribute))):
                yield f"    .{attribute}{signature(value) if callable(value) else ''}"


def command_lines():
    root = typer.main.get_command(app)
    for name, command in {"": root, **root.commands}.items():
        yield f"bayeslin {name}".strip()
        declared = inspect.signature(command.callback).parameters
        for each in command.params:
            kind = get_args(declared[each.name].annotation)[0]
            choices = get_args(kind) if get_origin(kind) is Literal else ()
            yield (
                f"    {' '.join(each.opts + each.secondary_opts)}"
                + (f" {{{', '.join(choices)}}}" if choices else "")
                + " ..." * (each.multiple or each.nargs == -1)
                + ("" if each.required else f" = {each.default!r}")
            )


def surface():
    return [*python_lines(), *command_lines()]


def test_the_surface_is_the_committed_one():
    assert surface() == SNAPSHOT.read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("name", PUBLIC)
def test_each_class_and_method_has_a_docstring_with_an_example(name):
    thing = PUBLIC[name]
    methods = {
        f"{name}.{attribute}": value
        for attribute, value in members(thing).items()
        if callable(value) or isinstance(value, property)
    }
    for label, each in {name: thing, **methods}.items():
        assert each.__doc__, label
        # Errors are caught and a family's methods are overridden: users call neither.
        exempt = is_exception(thing) or (
            thing in (bl.Family, bl.ConditionalFamily) and each is not thing
        )
        assert exempt or ">>> " in each.__doc__, label


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n", encoding="utf-8")
