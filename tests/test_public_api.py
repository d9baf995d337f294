"""What is public stays. `python tests/test_public_api.py` prints the lines that are not pinned."""

import ast
import dataclasses
import enum
import inspect
from importlib import import_module
from pathlib import Path

import pytest

from ortc.cli import main, style

MODULES = ["ortc", "ortc.raw", "ortc.style", "ortc.tester", "ortc.compat"]
PINNED = Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    public = [p.replace(annotation=p.empty) for p in parameters if not p.name.startswith("_")]
    return str(inspect.Signature(public))


def public_things():
    """Each name with its object. A dataclass's fields are in its signature."""

    def members(name, thing):
        yield name, thing
        if inspect.isclass(thing) and not issubclass(thing, Exception | enum.Enum):
            is_dataclass = dataclasses.is_dataclass(thing)
            fields = {field.name for field in dataclasses.fields(thing)} if is_dataclass else ()
            for member in dir(thing):
                if not member.startswith("_") and member not in fields:
                    yield from members(f"{name}.{member}", getattr(thing, member))

    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))


def flags(parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from flags(command)
        elif action.dest != "help":
            yield f"{parser.prog} {' '.join(action.option_strings) or action.metavar}"


def public_api():
    for name, thing in public_things():
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{name} < {', '.join(base.__name__ for base in thing.__bases__)}"
        elif inspect.isclass(thing) and issubclass(thing, enum.Enum):
            yield from (f"{name}.{member.name} = {member.value}" for member in thing)
        elif inspect.isclass(thing) or inspect.isfunction(thing) or inspect.ismethod(thing):
            yield name + signature(thing)
        else:
            yield name
    yield from flags(main.parser())
    yield from flags(style.parser())


def parameters(line):
    """Those that can be given by position, in order, and the others; each with its default."""
    text = line[line.index("(") :].replace("<factory>", "factory")
    arguments = ast.parse(f"def f{text}: ...").body[0].args
    names = [a.arg for a in arguments.posonlyargs + arguments.args]
    defaults = [None] * (len(names) - len(arguments.defaults)) + arguments.defaults
    keywords = zip([a.arg for a in arguments.kwonlyargs], arguments.kw_defaults, strict=True)
    return [
        [(name, default and ast.unparse(default)) for name, default in pairs]
        for pairs in (zip(names, defaults, strict=True), keywords)
    ]


def keeps(pinned, now):
    """Whether every call of the pinned line still works. New parameters need a default."""
    if pinned == now or "(" not in pinned or "(" not in now:
        return pinned == now
    (old, old_keywords), (new, new_keywords) = parameters(pinned), parameters(now)
    rest = {*new[len(old) :], *new_keywords}
    added = rest - set(old_keywords)
    return new[: len(old)] == old and set(old_keywords) <= rest and all(d for _, d in added)


def test_all_that_is_pinned_still_works():
    now = {line.partition("(")[0]: line for line in public_api()}
    assert [line for line in PINNED if not keeps(line, now.get(line.partition("(")[0], ""))] == []


def test_every_public_name_is_pinned():
    pinned = {line.partition("(")[0] for line in PINNED}
    assert [line for line in public_api() if line.partition("(")[0] not in pinned] == []


@pytest.mark.parametrize(
    ("now", "works"),
    [
        ("f(a, b=1, c=2, *, k=3, m=4)", True),
        ("f(a, b=1, k=3)", True),
        ("f(a, b=1, *, k=3, m)", False),
        ("f(a, c=2, b=1, *, k=3)", False),
        ("f(a, b=2, *, k=3)", False),
        ("f(a, b=1)", False),
        ("", False),
    ],
)
def test_what_counts_as_a_break(now, works):
    assert keeps("f(a, b=1, *, k=3)", now) == works


def test_help_has_something_to_say_on_every_public_name():
    def is_silent(thing):
        text = inspect.getdoc(thing) if isinstance(thing, property) else thing.__doc__
        return not text or text.startswith(f"{getattr(thing, '__name__', '')}(")  # a dataclass's

    kinds = inspect.isclass, inspect.isroutine, property.__instancecheck__
    things = [(name, thing) for name, thing in public_things() if any(k(thing) for k in kinds)]
    assert [name for name, thing in things if is_silent(thing)] == []


if __name__ == "__main__":
    print(*(line for line in public_api() if line not in PINNED), sep="\n")
