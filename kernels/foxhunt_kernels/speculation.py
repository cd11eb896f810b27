"""Programs for a kernel that hopes for no rare event, and goes back when there was one.

A GPU pays for a branch even when it skips it: the lanes must vote, and nothing is scheduled across the vote.
"""

from collections.abc import Iterator, Sequence

from foxhunt_kernels.program import Branch, Operation, Program, Statement, Value, prune

_FALSE = Value("", "bool", False)


def _rare_events(program: Program) -> list[Value]:
    """The conditions of `rarely`, with each `a | b` taken apart, since neither holds where it does not."""
    unions = {s.result: s.operands for s in program.body if isinstance(s, Operation) and s.primitive == "or"}

    def parts(condition: Value) -> Iterator[Value]:
        for operand in unions.get(condition, ()):
            yield from parts(operand)
        if condition not in unions:
            yield condition

    conditions = (s.condition for s in program.body if isinstance(s, Branch) and s.is_rare)
    return list(dict.fromkeys(part for condition in conditions for part in parts(condition)))


def _with_flag(program: Program, events: Sequence[Value]) -> Program:
    flag, body = _FALSE, list(program.body)
    for i, event in enumerate(events):
        body.append(Operation(Value(f"flag{i}", "bool"), "or", (flag, event)))
        flag = Value(f"flag{i}", "bool")
    return Program(program.inputs, tuple(body), (*program.outputs, flag))


def flagged(program: Program) -> Program:
    """With a last output, of whether there was a rare event."""
    return _with_flag(program, _rare_events(program))


def hopeful(program: Program) -> Program:
    """`flagged`, for bars with no rare event. The flag is right in any bar, as is all before its first event."""
    known = dict.fromkeys(events := _rare_events(program), _FALSE)

    def assume(statement: Statement) -> Statement:
        if isinstance(statement, Branch):
            merges = tuple(map(assume, statement.merges))
            return statement._replace(body=tuple(map(assume, statement.body)), merges=merges)  # type: ignore[arg-type]
        return statement._replace(operands=tuple(known.get(value, value) for value in statement.operands))

    body = []
    for statement in map(assume, program.body):  # lazily, so that each sees what those before it made known
        body.append(statement)
        if isinstance(statement, Branch) and statement.is_rare:
            known |= {merge.result: merge.operands[1] for merge in statement.merges}
    outputs = tuple(known.get(value, value) for value in program.outputs)
    inputs, statements, outputs = _with_flag(Program(program.inputs, tuple(body), outputs), events)
    return Program(inputs, prune(statements, set(outputs)), outputs)
