"""A scalar JAX function as a flat list of operations, ready to be written in another language."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, Literal

T = TypeVar("T")


def _skippable(name: str, condition: Any, update: Callable[[T], T], tree: T) -> T:
    def merge(condition: Any, tree: T) -> T:
        return jax.tree.map(lambda new, old: old if new is old else jnp.where(condition, new, old), update(tree), tree)

    merge.__name__ = name  # which is how `trace` finds it
    return jax.jit(merge)(condition, tree)


def sometimes(condition: Any, update: Callable[[T], T], tree: T) -> T:
    """`update(tree)` where `condition` holds, else `tree`.

    To JAX this is a plain `where`. A kernel skips `update` altogether when none of its neighbouring lanes needs it.
    """
    return _skippable("sometimes", condition, update, tree)


def rarely(condition: Any, update: Callable[[T], T], tree: T) -> T:
    """`sometimes`, for what happens once in thousands of bars, so that a kernel can bet against it."""
    return _skippable("rarely", condition, update, tree)


class Value(NamedTuple):
    name: str  # empty for a constant
    dtype: str  # bool, int32 or float32
    constant: Any = None


class Operation(NamedTuple):
    result: Value
    primitive: str
    operands: tuple[Value, ...]


class Branch(NamedTuple):
    """What `sometimes` traces to. Each merge is a `select_n(condition, old, new)`, with `new` from the body."""

    body: tuple["Operation | Branch", ...]
    merges: tuple[Operation, ...]
    is_rare: bool

    @property
    def condition(self) -> Value:
        return self.merges[0].operands[0]


Statement = Operation | Branch


class Program(NamedTuple):
    inputs: tuple[Value, ...]
    body: tuple[Statement, ...]
    outputs: tuple[Value, ...]

    def __hash__(self) -> int:
        return len(self.body)  # to hash every statement would cost a live bar a tenth of its time


def _dtype(atom: Any) -> str:
    return atom.aval.dtype.name


class _Scope:
    """Collects statements, and gives a repeated operation the value that it had before."""

    def __init__(self, numbers: Iterable[int], known: dict[Any, Value]) -> None:
        self.numbers, self.known = iter(numbers), dict(known)
        self.statements: list[Statement] = []

    def apply(self, primitive: str, operands: tuple[Value, ...], dtype: str) -> Value:
        if primitive == "convert_element_type" and operands[0].dtype == dtype:
            return operands[0]
        key = (primitive, operands, dtype)
        if key not in self.known:
            self.known[key] = Value(f"v{next(self.numbers)}", dtype)
            self.statements.append(Operation(self.known[key], primitive, operands))
        return self.known[key]

    def inline(self, closed: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr: Jaxpr = getattr(closed, "jaxpr", closed)
        values = dict(zip(jaxpr.invars, arguments, strict=True))

        def read(atom: Any) -> Value:
            if atom.aval.shape:
                raise TypeError(f"A kernel's function works on scalars alone, and this one has a {atom.aval}.")
            is_constant = isinstance(atom, Literal)
            return Value("", _dtype(atom), np.asarray(atom.val).item()) if is_constant else values[atom]

        for equation in jaxpr.eqns:
            operands = tuple(map(read, equation.invars))
            if equation.primitive.name != "jit":
                results = [self.apply(equation.primitive.name, operands, _dtype(equation.outvars[0]))]
            elif (name := equation.params["name"]) in ("sometimes", "rarely"):
                results = self.branch(equation.params["jaxpr"], operands, name == "rarely")
            else:
                results = self.inline(equation.params["jaxpr"], operands)
            values.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def branch(self, jaxpr: Any, arguments: Sequence[Value], is_rare: bool) -> list[Value]:
        inner = _Scope(self.numbers, self.known)
        results = inner.inline(jaxpr, arguments)
        selects = (s for s in inner.statements if isinstance(s, Operation) and s.result in results)
        # A merge gets a name of its own, since the body may have worked out the same select and gone on to use it.
        merges = {s.result: s._replace(result=s.result._replace(name=f"{s.result.name}m")) for s in selects}
        if merges:
            self.statements.append(Branch(tuple(inner.statements), tuple(merges.values()), is_rare))
        return [merges[result].result if result in merges else result for result in results]


def trace(function: Callable[..., Sequence[Any]], dtypes: Sequence[str]) -> Program:
    """The program of `function(*scalars) -> scalars`."""
    inputs = tuple(Value(f"x{i}", dtype) for i, dtype in enumerate(dtypes))
    scope = _Scope(itertools.count(), {})
    outputs = scope.inline(jax.make_jaxpr(function)(*(jax.ShapeDtypeStruct((), dtype) for dtype in dtypes)), inputs)
    return Program(inputs, prune(scope.statements, set(outputs)), tuple(outputs))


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


def freeze_unread_state(program: Program, carried: int, wanted: Iterable[int]) -> Program:
    """Stops updating those of the first `carried` values that nothing `wanted` or recorded will ever depend on."""
    state, updates, recorded = program.inputs[:carried], program.outputs[:carried], program.outputs[carried:]
    needed = set(wanted)
    while True:
        live = {*recorded, *(updates[i] for i in needed)}
        body = prune(program.body, live)
        read = {i for i, value in enumerate(state) if value in live}
        if read <= needed:
            outputs = (updates[i] if i in needed else state[i] for i in range(carried))
            return Program(program.inputs, body, (*outputs, *recorded))
        needed |= read
