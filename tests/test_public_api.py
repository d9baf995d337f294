"""What the manual shows stays. `python tests/test_public_api.py` prints what is not pinned yet."""

import ast
import dataclasses
import enum
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

from ortc.cli import main, style

MODULES = ["ortc", "ortc.raw", "ortc.style", "ortc.tester", "ortc.compat"]
PINNED = Path(__file__).with_name("public_api.txt").read_text("utf-8").splitlines()
PAGES = [Path(__file__).parents[1] / "README.md", *Path(__file__).parents[1].glob("docs/*.md")]
MANUAL = "".join(page.read_text("utf-8") for page in PAGES if page.stem != "architecture")
CODE = " ".join(code for _, code in re.findall(r"(```|`)(.+?)\1", MANUAL, re.DOTALL))
SHOWN = set(re.findall(r"\w+|(?<![\w-])--?[\w-]+", CODE))


def signature(function):
    """Without the keywords that the manual does not show."""
    parameters = inspect.signature(function).parameters.values()
    shown = [p for p in parameters if p.kind != p.KEYWORD_ONLY or p.name in SHOWN]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in shown]))


def public_things():
    """Each name with its object, which is None for a field."""

    def members(name, thing):
        yield name, thing
        if inspect.isclass(thing) and not issubclass(thing, Exception):
            is_dataclass = dataclasses.is_dataclass(thing)
            fields = [field.name for field in dataclasses.fields(thing)] if is_dataclass else []
            yield from ((f"{name}.{field}", None) for field in fields)
            own = {n for base in thing.__mro__ if "ortc" in base.__module__ for n in vars(base)}
            for member in sorted(own - set(fields)):
                if not member.startswith("_"):
                    yield from members(f"{name}.{member}", getattr(thing, member))

    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))


def flags(parser):
    for action in parser._actions:
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from flags(command)
        else:
            yield from (f"{parser.prog} {flag}" for flag in action.option_strings if flag in SHOWN)


def public_api():
    for name, thing in public_things():
        *_, owner, own_name = name.split(".")
        if own_name not in SHOWN or (owner[0].isupper() and owner not in SHOWN):
            continue
        if inspect.isclass(thing) and issubclass(thing, Exception):
            yield f"{name} < {', '.join(base.__name__ for base in thing.__bases__)}"
        elif isinstance(thing, enum.Enum):
            yield f"{name} = {thing.value}"
        elif callable(thing) and (not inspect.isclass(thing) or f"{own_name}(" in CODE):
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


def test_all_that_the_manual_shows_is_pinned():
    assert [line for line in public_api() if line not in PINNED] == []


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
