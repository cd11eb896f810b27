"""Programs for a kernel that assumes that no rare event will happen, and repeats the bars in which one did.

A GPU pays for a branch even when it skips it: the lanes must vote, and nothing is scheduled across the vote.
"""

from collections.abc import Iterator, Sequence

from foxhunt_kernels.tracing.program import Branch, Merge, Operation, Program, Statement, Value, prune

_FALSE = Value("", "bool", constant=False)


def with_event_flag(program: Program) -> Program:
    """The whole program, with one more output: whether there was a rare event."""
    return _append_flag(program, _rare_events(program))


def without_rare_events(program: Program) -> Program:
    """`with_event_flag`, with the rare branches left out.

    The flag is right in every bar. The other outputs are right in all the bars before the first that raises it.
    """
    events = _rare_events(program)
    assumed = dict.fromkeys(events, _FALSE)

    body = []
    for original in program.body:
        statement = _substitute(original, assumed)
        body.append(statement)
        if isinstance(statement, Branch) and statement.is_rare:
            assumed |= {merge.result: merge.old for merge in statement.merges}

    flagged = _append_flag(Program(program.inputs, tuple(body), _look_up(program.outputs, assumed)), events)
    return flagged._replace(body=prune(flagged.body, set(flagged.outputs)))


def _rare_events(program: Program) -> list[Value]:
    """The conditions of `rarely`. Each `a | b` is split, since where it is false both `a` and `b` are known to be."""
    ors = {
        statement.result: statement.operands
        for statement in program.body
        if isinstance(statement, Operation) and statement.primitive == "or"
    }

    def split(condition: Value) -> Iterator[Value]:
        if condition in ors:
            for operand in ors[condition]:
                yield from split(operand)
        else:
            yield condition

    rare_branches = [statement for statement in program.body if isinstance(statement, Branch) and statement.is_rare]
    events = [event for branch in rare_branches for event in split(branch.condition)]
    return list(dict.fromkeys(events))


def _append_flag(program: Program, events: Sequence[Value]) -> Program:
    body = list(program.body)
    flag = _FALSE
    for i, event in enumerate(events):
        either = Value(f"flag{i}", "bool")
        body.append(Operation(either, "or", (flag, event)))
        flag = either
    return Program(program.inputs, tuple(body), (*program.outputs, flag))


def _look_up(values: Sequence[Value], assumed: dict[Value, Value]) -> tuple[Value, ...]:
    return tuple(assumed.get(value, value) for value in values)


def _substitute(statement: Statement, assumed: dict[Value, Value]) -> Statement:
    """The statement, reading what is `assumed` in place of each operand."""
    if isinstance(statement, Operation):
        return statement._replace(operands=_look_up(statement.operands, assumed))
    body = tuple(_substitute(inner, assumed) for inner in statement.body)
    merges = tuple(Merge(merge.result, *_look_up(merge.operands, assumed)) for merge in statement.merges)
    return statement._replace(body=body, merges=merges)
