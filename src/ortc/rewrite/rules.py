"""Applying a rule so that its failure costs only what the rule would have gained."""

import logging
from collections.abc import Callable

from ..errors import OrtError
from ..model.graph import Graph

log = logging.getLogger("ortc.rewrite")


def try_rule(graph: Graph, name: str, rule: Callable[[Graph], bool]) -> bool:
    """Whether the rule changed the graph. One that fails is undone, with a warning."""
    try:
        with graph.undoing_on_failure():
            return rule(graph)
    except (OrtError, OSError, MemoryError):
        raise  # the model or the machine is at fault, not the rule
    except Exception as error:
        log.warning("%s is left out, as it failed on this model: %r", name, error)
        return False
