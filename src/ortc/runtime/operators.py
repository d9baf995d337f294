"""Custom operators that are Python functions."""

import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial, update_wrapper
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .. import _run
from ..errors import InvalidArgument, InvalidGraph, blaming
from ..model import storage
from ..raw import OrtKernelContext, OrtKernelInfo, OrtSessionOptions, api, ffi, out, own
from ..types import ElementType, TensorType
from .attributes import read_attribute
from .values import convert, elements
from .values.arrays import to_array


def _element(dtype: DTypeLike) -> ElementType:
    if np.dtype(dtype).kind in "OSUT":
        return ElementType.STRING
    element = storage.numeric_element(np.dtype(dtype))
    if not storage.is_plain(element):
        raise InvalidArgument(f"an operator cannot take or give the packed type {element}")
    return element


class Operator:
    """What `ortc.operator` makes of a function. Calling it calls the function."""

    __module__ = "ortc"  # for pickles

    def __init__(
        self,
        domain: str,
        name: str,
        inputs: Sequence[DTypeLike],
        outputs: Sequence[DTypeLike],
        function: Callable[..., Any],
    ) -> None:
        if domain in ("", "ai.onnx"):
            raise InvalidArgument(f"an operator needs a domain of its own, not ONNX's {domain!r}")
        if not outputs:
            raise InvalidArgument("an operator needs at least one output")
        update_wrapper(self, function)
        self.domain, self.name, self.function = domain, name, function
        self.inputs, self.outputs = list(map(_element, inputs)), list(map(_element, outputs))
        signature = inspect.signature(function)
        self.attributes = [p for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]
        try:
            signature.bind(*inputs, **dict.fromkeys(p.name for p in self.attributes))
        except TypeError as error:
            raise TypeError(
                f"{name}'s function cannot take {len(inputs)} inputs: {error}"
            ) from None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def __reduce__(self) -> str | tuple[Any, ...]:
        module, name = inspect.getmodule(self.function), getattr(self.function, "__name__", "")
        if getattr(module, name, None) is self:  # the decorator took the function's name
            return name
        types = ([element.dtype for element in side] for side in (self.inputs, self.outputs))
        return Operator, (self.domain, self.name, *types, self.function)


def operator(
    domain: str, name: str, *, inputs: Sequence[DTypeLike], outputs: Sequence[DTypeLike]
) -> Callable[[Callable[..., Any]], Operator]:
    """Make a function the custom operator `name` in `domain`, for `Session(operators=[...])`.

    `inputs` and `outputs` are the element types, with `str` for strings. The function gets an
    array of its own for each input, and the node's attributes as its keyword-only parameters. It
    returns an array, or a tuple with one for each output. What it raises comes out of `run`.
    """
    return partial(Operator, domain, name, inputs, outputs)


def register(options: OrtSessionOptions, operators: Iterable[Operator]) -> list[object]:
    """Returns what must outlive the session."""
    domains, natives, seen = {}, [], set()
    for each in dict.fromkeys(operators):
        if not isinstance(each, Operator):
            raise TypeError(f"operators is a list of what ortc.operator made, not of {each!r}")
        sides = [bytes(map(elements.to_runtime, side)) for side in (each.inputs, each.outputs)]
        if (key := (each.domain, each.name, sides[0])) in seen:
            raise InvalidArgument(
                f"two operators are {each.domain}.{each.name}, with the same inputs"
            )
        seen.add(key)
        # Weakly: the collector cannot see into C, and a function may well refer to its session.
        make_kernel = partial(_make_kernel, cast(Operator, weakref.proxy(each)))
        at, native = _run.new_operator(each.name, sides[0], sides[1], make_kernel)
        natives.append(native)
        if each.domain not in domains:
            domains[each.domain] = own(out(api.CreateCustomOpDomain, each.domain))
        api.CustomOpDomain_Add(domains[each.domain], ffi.cast("OrtCustomOp*", at))
    for domain in domains.values():
        api.AddCustomOpDomain(options, domain)
    return [natives, domains]


def _make_kernel(op: Operator, at: int) -> Callable[[int], None]:
    """Once for each node, as the session loads."""
    info: OrtKernelInfo = ffi.cast("OrtKernelInfo*", at)
    attributes = {}
    for parameter in op.attributes:
        if (value := read_attribute(info, parameter.name)) is not None:
            attributes[parameter.name] = value
        elif parameter.default is parameter.empty:
            raise InvalidGraph(f"a node of {op.name} lacks the attribute {parameter.name!r}")
    return partial(_compute, op, attributes)


def _compute(op: Operator, attributes: dict[str, object], at: int) -> None:
    context: OrtKernelContext = ffi.cast("OrtKernelContext*", at)
    # Copies, since nothing can tell whether the function has kept a pointer to an input.
    tensors = (out(api.KernelContext_GetInput, context, index) for index in range(len(op.inputs)))
    _write(op, context, op.function(*map(convert.decode, tensors), **attributes))


def _write(op: Operator, context: OrtKernelContext, returned: Any) -> None:
    results = returned if len(op.outputs) > 1 or isinstance(returned, tuple) else (returned,)
    if not isinstance(results, tuple | list) or len(results) != len(op.outputs):
        raise InvalidArgument(f"{op.name} must return {len(op.outputs)} arrays, as a tuple")
    for index, (result, element) in enumerate(zip(results, op.outputs, strict=True)):
        with blaming(f"output {index} of {op.name}"):
            array = to_array(result, TensorType(element, None))
            tensor = out(api.KernelContext_GetOutput, context, index, array.shape, array.ndim)
            if element is ElementType.STRING:
                convert.fill_strings(tensor, array)
            else:
                convert.view(tensor, element, array.shape)[...] = array
