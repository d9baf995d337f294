"""Numbers that differ from run to run, such as the length of a free axis."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NoReturn, TypeAlias

TYPICAL_LENGTH = 256
_MOST_SYMBOLS = 32  # in a polynomial; a longer one becomes a symbol itself

# A product of symbols, by their serial numbers. The empty one stands for 1.
_Term: TypeAlias = tuple[int, ...]
_serial = count()


class Free:
    """A polynomial in unknown numbers. Two are equal if they are proved to be so in every run.

    Whatever needs the number itself, such as `<` or `range`, raises ValueError or TypeError. So a
    rule that was written for plain numbers can give up, but takes no branch by mistake.
    """

    def __init__(self, terms: Mapping[_Term, int], typical: Any, results: dict[Any, Any]) -> None:
        self.terms, self.typical = terms, typical
        self.results = results  # of `apply`, shared with the numbers that this one is made from
        self.is_length = False  # of some tensor's axis, and so neither 0 nor -1

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Free) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __repr__(self) -> str:
        return "?"

    def __bool__(self) -> NoReturn:
        raise ValueError("it depends on the inputs")

    def __add__(self, other: Any) -> Any:
        terms = Counter(self.terms)
        terms.update(_terms(other))
        return self._made(terms, operator.add, other)

    def __mul__(self, other: Any) -> Any:
        terms: Counter[_Term] = Counter()
        for own, factor in self.terms.items():
            for theirs, other_factor in _terms(other).items():
                terms[tuple(sorted(own + theirs))] += factor * other_factor
        product = self._made(terms, operator.mul, other)
        if isinstance(product, Free) and self.is_length:
            product.is_length = other.is_length if isinstance(other, Free) else other > 0
        return product

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, divisor: Any) -> Any:
        if isinstance(divisor, Free):
            return apply(operator.floordiv, self, divisor)
        if not any(factor % divisor for term, factor in self.terms.items() if term):
            terms = {term: factor // divisor for term, factor in self.terms.items()}
            return self._made(terms, operator.floordiv, divisor)
        whole = self.terms.get((), 0) // divisor  # taken out, so that equal quotients look alike
        return apply(operator.floordiv, self - whole * divisor, divisor) + whole

    def __rfloordiv__(self, other: Any) -> Any:
        return apply(operator.floordiv, other, self)

    def __mod__(self, divisor: Any) -> Any:
        return self - self // divisor * divisor

    def _made(self, terms: Mapping[_Term, int], function: Callable[..., Any], other: Any) -> Any:
        terms = {term: factor for term, factor in terms.items() if factor}
        if not any(terms):
            return terms.get((), 0)
        if sum(map(len, terms)) > _MOST_SYMBOLS or max(map(abs, terms.values())) > 2**63:
            return apply(function, self, other)
        return Free(terms, _typical_result(function, self, other), self.results)


def unknown(typical: float | None = None, results: dict[Any, Any] | None = None) -> Any:
    """A number that is not known to equal any other."""
    return Free({(next(_serial),): 1}, typical, {} if results is None else results)


def apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result. For free arguments it is free, and the same one for the same ones."""
    first = next((argument for argument in arguments if isinstance(argument, Free)), None)
    if first is None:
        return function(*arguments)
    if (key := (function, *arguments)) not in first.results:
        first.results[key] = unknown(_typical_result(function, *arguments), first.results)
    return first.results[key]


def is_fixed(*numbers: Any) -> bool:
    return Free not in map(type, numbers)


def differ(*numbers: Any) -> bool:
    """Whether they are proved not to be all the same."""
    return len({number for number in numbers if not isinstance(number, Free)}) > 1


def typical(side: int | Free) -> int:
    """A length for estimates of cost, as with a batch of 1 and other free axes of 256."""
    if not isinstance(side, Free):
        return side
    return TYPICAL_LENGTH if side.typical is None else max(1, int(side.typical))


def _terms(number: int | Free) -> Mapping[_Term, int]:
    return number.terms if isinstance(number, Free) else {(): operator.index(number)}


def _typical_result(function: Callable[..., Any], *arguments: Any) -> Any:
    numbers = [number.typical if isinstance(number, Free) else number for number in arguments]
    with suppress(ValueError, ArithmeticError):
        if None not in numbers and abs(result := function(*numbers)) < 2**63:
            return result
    return None
