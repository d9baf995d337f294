"""Reading what earlier releases pickled. Today a pickle is a public class and its arguments.

Old pickles of Session, Adapter, an operator and ModelInfo name those classes by the modules that
define them, and need only that these modules stay.
"""

from typing import Any


class NetworkSpec:
    """Format 1 names this as `ortc.style.network.NetworkSpec`. Unpickling sets its attributes."""


def model_info_fields(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `ModelInfo`. In formats 1 and 2, one was private."""
    return {name.removeprefix("_"): value for name, value in state.items()}


def styler_arguments(state: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `Styler` by name, from the pickled state of any format."""
    if "_spec" in state:  # format 1
        stored, own = state["_spec"], ["size", "strength", "keep_colors"]
    elif "_options" in state:  # format 2
        stored, own = state["_options"], ["keep_metadata", "depth"]
    else:
        return state
    arguments = vars(stored) | {name: state[f"_{name}"] for name in own}
    return {"model": arguments.pop("source"), **arguments}
