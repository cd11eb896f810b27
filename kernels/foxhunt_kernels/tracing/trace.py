"""Traces a scalar JAX function to a `Program`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Literal

from foxhunt_kernels.tracing.program import Branch, Merge, Operation, Program, Statement, Value, prune

T = TypeVar("T")


def sometimes(condition: Any, update: Callable[[T], T], tree: T) -> T:
    """`update(tree)` where `condition` holds, else `tree`.

    To JAX this is a plain `where`. A kernel skips `update` altogether when none of its neighbouring lanes needs it.
    """
    return _named_where("sometimes", condition, update, tree)


def rarely(condition: Any, update: Callable[[T], T], tree: T) -> T:
    """`sometimes`, for what happens once in thousands of bars, so that a kernel can speculate that it will not."""
    return _named_where("rarely", condition, update, tree)


def once(tree: T) -> T:
    """`tree` itself. XLA would copy the work behind it into all that reads it, and so compile a long step slowly."""
    return jax.lax.optimization_barrier(tree)


def _named_where(name: str, condition: Any, update: Callable[[T], T], tree: T) -> T:
    """A nested `jit` keeps its function's name in the jaxpr, which is how `trace` finds the branch."""

    def merge(condition: Any, tree: T) -> T:
        def select(new: Any, old: Any) -> Any:
            return old if new is old else jnp.where(condition, new, old)

        return jax.tree.map(select, update(tree), tree)

    merge.__name__ = name
    return jax.jit(merge)(condition, tree)


def trace(function: Callable[..., Sequence[Any]], dtypes: Sequence[str]) -> Program:
    """The program of `function(*scalars) -> scalars`."""
    scalars = [jax.ShapeDtypeStruct((), dtype) for dtype in dtypes]
    inputs = tuple(Value(f"x{i}", dtype) for i, dtype in enumerate(dtypes))
    builder = _ProgramBuilder(itertools.count(), known={})
    outputs = builder.inline(jax.make_jaxpr(function)(*scalars), inputs)
    return Program(inputs, prune(builder.statements, set(outputs)), tuple(outputs))


def _dtype(atom: Any) -> str:
    return atom.aval.dtype.name


def _read(atom: Any, values: dict[Any, Value]) -> Value:
    """The value of a jaxpr's variable or literal."""
    if atom.aval.shape:
        raise TypeError(f"A kernel's function works on scalars alone, and this one has a {atom.aval}.")
    if isinstance(atom, Literal):
        return Value("", _dtype(atom), constant=np.asarray(atom.val).item())
    return values[atom]


class _ProgramBuilder:
    """Collects the statements of a function or of one branch. A repeated operation reuses its first result."""

    def __init__(self, numbers: Iterator[int], known: dict[Any, Value]) -> None:
        self.numbers = numbers  # shared with the builders of branches, so that no name is used twice
        self.known = dict(known)  # a copy, since what a branch computes cannot be read outside it
        self.statements: list[Statement] = []

    def inline(self, closed_jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
        """Adds the statements of a call, and returns its results."""
        jaxpr: Jaxpr = getattr(closed_jaxpr, "jaxpr", closed_jaxpr)
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        for equation in jaxpr.eqns:
            operands = tuple(_read(atom, values) for atom in equation.invars)
            results = self._add_equation(equation, operands)
            values.update(zip(equation.outvars, results, strict=True))
        return [_read(atom, values) for atom in jaxpr.outvars]

    def _add_equation(self, equation: JaxprEqn, operands: tuple[Value, ...]) -> list[Value]:
        if equation.primitive.name == "optimization_barrier":
            return list(operands)
        if equation.primitive.name != "jit":
            return [self._add_operation(equation.primitive.name, operands, _dtype(equation.outvars[0]))]
        name = equation.params["name"]
        if name in ("sometimes", "rarely"):
            return self._add_branch(equation.params["jaxpr"], operands, is_rare=name == "rarely")
        return self.inline(equation.params["jaxpr"], operands)

    def _add_operation(self, primitive: str, operands: tuple[Value, ...], dtype: str) -> Value:
        if primitive == "convert_element_type" and operands[0].dtype == dtype:
            return operands[0]
        key = (primitive, operands, dtype)
        if key not in self.known:
            self.known[key] = Value(f"v{next(self.numbers)}", dtype)
            self.statements.append(Operation(self.known[key], primitive, operands))
        return self.known[key]

    def _add_branch(self, jaxpr: Any, arguments: Sequence[Value], is_rare: bool) -> list[Value]:
        inner = _ProgramBuilder(self.numbers, self.known)
        results = inner.inline(jaxpr, arguments)

        merges = {}
        for statement in inner.statements:
            if isinstance(statement, Operation) and statement.result in results:
                # A merge gets a name of its own, since the body may have computed the same select and gone on to use it
                renamed = statement.result._replace(name=f"{statement.result.name}m")
                merges[statement.result] = Merge(renamed, *statement.operands)

        if merges:
            self.statements.append(Branch(tuple(inner.statements), tuple(merges.values()), is_rare))
        return [merges[result].result if result in merges else result for result in results]
