"""What is public stays. `python tests/test_public_api.py` prints the list as it is now."""

import dataclasses
import enum
import inspect
from importlib import import_module
from pathlib import Path

from ortc.cli import main, style


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def describe(name, thing):
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing):
        yield name
    elif issubclass(thing, Exception):
        yield f"{name} < {', '.join(base.__name__ for base in thing.__bases__)}"
    elif issubclass(thing, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
    else:
        yield name + signature(thing)
        fields = (
            {f.name for f in dataclasses.fields(thing)} if dataclasses.is_dataclass(thing) else ()
        )
        for member in vars(thing):
            if not member.startswith("_") and member not in fields:
                yield from describe(f"{name}.{member}", getattr(thing, member))


def flags(parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from flags(command)
        elif action.dest != "help":
            yield f"{parser.prog} {' '.join(action.option_strings) or action.metavar}"


def public_api():
    for module in map(
        import_module, ["ortc", "ortc.raw", "ortc.style", "ortc.tester", "ortc.compat"]
    ):
        for name in module.__all__:
            yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    yield from flags(main.parser())
    yield from flags(style.parser())


def test_the_public_api_is_the_pinned_one():
    assert list(public_api()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


if __name__ == "__main__":
    print(*public_api(), sep="\n")
