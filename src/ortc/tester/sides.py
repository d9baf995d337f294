"""The two sides of a comparison: what each runs, and inputs that suit both."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InvalidArgument, blaming
from ..model.dimensions import fixed_shape
from ..model.graph import Graph
from ..model.source import Model, label
from ..runtime.options import external_config
from ..runtime.providers.choose import Choice, parse
from ..runtime.session import Session
from .feeds import Inputs, make_feeds
from .floats import is_float
from .result import log
from .subject import Subject


@dataclass(frozen=True)
class Side:
    """A model on a provider, at a level of optimization. `letter` is A or B."""

    letter: str
    name: str
    subject: Subject
    provider: Choice
    optimization: str
    threads: int | None
    feeds: Mapping[str, Any] = field(default_factory=dict)

    @property
    def provider_name(self) -> str:
        return parse([self.provider])[0][0]

    def __str__(self) -> str:
        ((provider, options),) = parse([self.provider])
        settings = [f"{key}={value}" for key, value in options.items()]
        level = f"optimization {self.optimization}"
        return ", ".join([f"{self.name} on {provider}", *settings, level])

    def run(self, expose: Sequence[str] = ()) -> dict[str, Any]:
        """The outputs of a new session, with these inner tensors among them."""
        provider = self.provider_name
        with self._session(self.subject, expose=expose) as session:
            if not expose and provider != "cpu" and set(session.placement()) == {"cpu"}:
                log.warning("%s leaves every node of %s to the CPU", provider, self.letter)
            return session.run(self.feeds)

    def load_graph(self, graph: Graph, **options: Any) -> AbstractContextManager[Session]:
        """A session for a graph that was made from this side's model."""
        config = external_config(graph)
        return self._session(Subject(graph.serialize()), config=config, **options)

    @contextmanager
    def _session(self, subject: Subject, **options: Any) -> Iterator[Session]:
        options["optimization"] = self.optimization
        with (
            blaming(f"{self.letter} ({self})"),
            subject.load(self.provider, self.threads, **options) as session,
        ):
            yield session


def choose_sides(
    models: Sequence[Model],
    providers: Sequence[Choice],
    optimizations: Sequence[str],
    threads: int | None,
) -> tuple[Side, Side]:
    """What is given once holds for both sides, unless it is all that could tell them apart."""
    for keyword, values in ("providers", providers), ("optimizations", optimizations):
        if len(values) > 2:
            raise InvalidArgument(
                f"a comparison has two sides, and `{keyword}` gives {len(values)}"
            )
    if max(map(len, [models, providers, optimizations])) == 1:
        if providers and parse(providers) != parse(["cpu"]):
            providers = ["cpu", *providers]
        elif list(optimizations) == ["none"]:
            optimizations = ["none", "all"]
        else:
            optimizations = ["none", *(optimizations or ["all"])]
    providers, optimizations = providers or ["cpu"], optimizations or ["all"]
    subjects = [Subject(model) for model in models]
    names = [
        str(model) if isinstance(model, str | Path) else label(subject.source)
        for model, subject in zip(models, subjects, strict=True)
    ]
    a, b = (
        Side(letter, names[end], subjects[end], providers[end], optimizations[end], threads)
        for letter, end in [("A", 0), ("B", -1)]
    )
    return a, b


def pair_names(role: str, first: Iterable[str], second: Iterable[str]) -> dict[str, str]:
    """B's name for each of A's: the same, or else by position if both have as many left over."""
    first, second = dict.fromkeys(first), dict.fromkeys(second)
    only_a, only_b = [n for n in first if n not in second], [n for n in second if n not in first]
    renamed = dict(zip(only_a, only_b, strict=True)) if len(only_a) == len(only_b) else {}
    for a, b in renamed.items():
        log.warning("the %s %r of A is taken to be %r of B, by its position", role, a, b)
    return {name: renamed.get(name, name) for name in first if name in second or name in renamed}


def with_feeds(a: Side, b: Side, inputs: Inputs) -> tuple[Side, Side]:
    """Both get the same values, as far as their types can hold them."""
    own, other = ({value.name: value for value in s.subject.info.inputs} for s in (a, b))
    names = pair_names("input", own, other)
    if missing := [name for name in other if name not in names.values()]:
        raise InvalidArgument(f"B needs the input {missing[0]!r}, which A does not have")
    # Where B fixes what A leaves free, A gets B's shape.
    fixed = {
        name: shape
        for name, twin in names.items()
        if (shape := fixed_shape(other[twin])) is not None and own[name].shape != shape
    }
    with blaming("A, at the shapes that B fixes") if fixed else nullcontext():
        feeds = make_feeds(a.subject, replace(inputs, shapes={**fixed, **inputs.shapes}))
    converted = {}
    for name, twin in names.items():
        converted[twin] = value = feeds[name]
        dtype = other[twin].dtype
        if isinstance(value, np.ndarray) and dtype is not None and dtype != value.dtype:
            if is_float(value) != is_float(np.empty(0, dtype)) or object in (dtype, value.dtype):
                raise InvalidArgument(f"A takes {own[name]}, and B takes {other[twin]}")
            log.warning("%r is rounded to what both %s and %s hold", name, value.dtype, dtype)
            converted[twin] = value.astype(dtype)
            feeds[name] = converted[twin].astype(value.dtype)
    return replace(a, feeds=feeds), replace(b, feeds=converted)
