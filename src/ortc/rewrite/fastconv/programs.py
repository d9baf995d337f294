"""Finding the arithmetic that one pass over a picture can do, and writing it as a program."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from .layers import Program, View
from .limits import MAX_VIEWS
from .pictures import Applied, Picture

# For each picture, those that read it, once for each time. None stands for the rest of the graph.
Users = Mapping[Picture, Sequence[Picture | None]]

_REVERSED = {"subtract": "subtract_from", "divide": "divide_into"}


def find_expressions(pictures: Sequence[Picture], users: Users) -> dict[Picture, list[Applied]]:
    """Runs of instructions whose inner results nothing else reads, by the last of each."""
    ends: dict[Picture | None, Picture] = {}
    expressions: dict[Picture, list[Applied]] = {}
    for picture in reversed(pictures):
        if not isinstance(picture, Applied):
            continue
        end, *others = {ends.get(user) for user in users[picture]}
        if (
            others
            or not end
            or not is_alike(picture, end)
            or len(expressions[end]) == MAX_VIEWS - 1
        ):
            end = picture
        ends[picture] = end
        expressions.setdefault(end, []).insert(0, picture)
    return expressions


def is_alike(picture: Picture, other: Picture) -> bool:
    """Whether they are proved to have one shape."""
    return picture.channels == other.channels and picture.extent == other.extent


def chain_from(picture: Picture, steps: Sequence[Applied]) -> Iterator[Applied]:
    """The steps that lead on from a picture, while each is the only one to read the last."""
    while len(readers := [step for step in steps for x in step.inputs if x is picture]) == 1:
        picture = readers[0]
        yield readers[0]


def steps_left(steps: Sequence[Applied], done: list[Picture]) -> list[Applied]:
    """Once these pictures are made."""
    needed: set[Picture] = {steps[-1]}
    for step in reversed(steps):
        if step in needed and step not in done:
            needed.update(step.inputs)
    return [step for step in steps if step in needed and step not in done]


def is_numerator(picture: Picture, users: Users) -> bool:
    """Whether it is divided pixel by pixel, so that 0 / 1e-8 would magnify a rounding error."""
    pending = [picture]
    while pending:
        value = pending.pop()
        for user in users[value]:
            if not isinstance(user, Applied):
                continue
            if user.constant is not None and user.opcode in ("add", "multiply"):
                pending.append(user)
            is_divided = user.opcode == "divide" and user.inputs[0] is value
            if is_divided or (user.opcode == "multiply" and any(map(_is_reciprocal, user.inputs))):
                return True
    return False


def _is_reciprocal(x: Picture) -> bool:
    return isinstance(x, Applied) and x.opcode == "divide_into" and not x.is_pixel


def program_for(
    steps: Sequence[Applied], result: Picture, users: Users, view_of: Callable[[Picture], View]
) -> Program:
    """`result` is what the layer has computed when the program begins."""
    program, arguments, current = Program([], [], []), {result: "result"}, result

    def argument(picture: Picture) -> str:
        if picture not in arguments:
            arguments[picture] = f"operand {len(program.operands)}"
            program.operands.append(view_of(picture))
        return arguments[picture]

    for index, step in enumerate(steps):
        opcode, (first, *others) = step.opcode, step.inputs
        if first is not current and others == [current]:
            opcode, first, others = _REVERSED.get(opcode, opcode), current, [first]
        if first is not current:
            program.instructions.append(f"load {argument(first)}")
        if step.constant is not None:
            opcode += f" constant {len(program.constants)}"
            program.constants.append(step.constant)
        program.instructions.append(" ".join([opcode, *map(argument, others)]))
        current, following = step, steps[index + 1 : index + 2]
        if following and list(users[step]) != list(following):
            arguments[step] = f"slot {index}"
            program.instructions.append(f"save slot {index}")
    return program
