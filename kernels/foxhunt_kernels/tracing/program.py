"""A program: a scalar function as a flat list of operations, and the passes that drop what nothing reads."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple


class Value(NamedTuple):
    """A variable that is assigned once, or a constant."""

    name: str  # empty for a constant
    dtype: str  # bool, int32 or float32
    constant: Any = None

    @property
    def is_constant(self) -> bool:
        return not self.name


class Operation(NamedTuple):
    result: Value
    primitive: str  # JAX's name for it
    operands: tuple[Value, ...]


class Merge(NamedTuple):
    """A result of a branch: `new` in the lanes where `condition` holds, and `old` in the others."""

    result: Value
    condition: Value
    old: Value
    new: Value  # computed by the branch's body

    @property
    def operands(self) -> tuple[Value, Value, Value]:
        return self.condition, self.old, self.new

    def as_select(self) -> Operation:
        return Operation(self.result, "select_n", self.operands)


class Branch(NamedTuple):
    """What `sometimes` and `rarely` trace to: a body that can be skipped when no lane's condition holds."""

    body: tuple["Operation | Branch", ...]
    merges: tuple[Merge, ...]
    is_rare: bool

    @property
    def condition(self) -> Value:
        return self.merges[0].condition


Statement = Operation | Branch


class Program(NamedTuple):
    inputs: tuple[Value, ...]
    body: tuple[Statement, ...]
    outputs: tuple[Value, ...]

    def __hash__(self) -> int:
        return len(self.body)  # to hash every statement would cost a live bar a tenth of its time


def prune(body: Sequence[Statement], live: set[Value]) -> tuple[Statement, ...]:
    """The statements that the `live` values depend on. Every value that those read is added to `live`."""
    kept: list[Statement] = []
    for statement in reversed(body):
        if isinstance(statement, Branch):
            merges = tuple(merge for merge in statement.merges if merge.result in live)
            live.update(operand for merge in merges for operand in merge.operands)
            if merges:
                kept.append(statement._replace(body=prune(statement.body, live), merges=merges))
        elif statement.result in live:
            live.update(statement.operands)
            kept.append(statement)
    return tuple(reversed(kept))


def freeze_unread_state(program: Program, state_size: int, wanted: Iterable[int]) -> Program:
    """Stops updating each field of the state that no `wanted` field and no record will ever depend on.

    The state is the first `state_size` inputs and outputs. A field may reach a wanted one only after several bars, so
    the set of needed fields grows until it reads nothing outside itself.
    """
    state = program.inputs[:state_size]
    updates = program.outputs[:state_size]
    recorded = program.outputs[state_size:]

    needed = set(wanted)
    while True:
        live = {*recorded, *(updates[i] for i in needed)}
        body = prune(program.body, live)
        read = {i for i, field in enumerate(state) if field in live}
        if read <= needed:
            break
        needed |= read

    new_state = (updates[i] if i in needed else state[i] for i in range(state_size))
    return Program(program.inputs, body, (*new_state, *recorded))
