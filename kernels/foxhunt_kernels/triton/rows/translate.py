"""Writes the jaxpr of one row as lines of Triton for a tile of rows.

Numbers are float32 throughout, and are rounded to bfloat16 only as they enter a matrix product. XLA keeps such excess
precision too, within each of its fusions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn, Literal

from foxhunt_kernels.triton.codegen import OPERATORS, literal
from foxhunt_kernels.triton.rows.values import Matrix, Outer, Product, Value, Vector, padded, squeezed

_ELEMENTWISE = OPERATORS | {
    "add_any": "{0} + {1}",
    "div_float32": "{0} / {1}",
    # A NaN must reach the gradient, where the optimiser looks for it.
    "max": "tl.maximum({0}, {1}, tl.PropagateNan.ALL)",
    "min": "tl.minimum({0}, {1}, tl.PropagateNan.ALL)",
    "log": "tl.log({0})",
    "rsqrt": "tl.rsqrt({0})",
    "square": "{0} * {0}",
}
_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr"}  # and the parameter that holds the callee
_RESHAPES = ("reshape", "squeeze", "broadcast_in_dim", "reduce_sum", "stop_gradient")  # where they keep the shape


def _type(atom: Any) -> Any:
    return atom.aval


def _dtype(atom: Any) -> str:
    return "float32" if jnp.issubdtype(atom.aval.dtype, jnp.floating) else atom.aval.dtype.name


def _shape(atom: Any) -> tuple[int, ...]:
    return squeezed(atom.aval.shape)


def _refusal(equation: JaxprEqn) -> NotImplementedError:
    operands = ", ".join(atom.aval.str_short() for atom in equation.invars)
    return NotImplementedError(f"No kernel over rows has {equation.primitive.name}({operands}).")


class Translator:
    """Collects the lines. `load_constant` makes an array that the function closes over an argument of the kernel."""

    def __init__(self, load_constant: Callable[[Any], Value]) -> None:
        self.load_constant = load_constant
        self.lines: list[str] = []

    def vector(self, code: str, size: int, per_row: bool) -> Vector:
        """Adds the line that computes it."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {code}")
        return Vector(name, size, per_row, line=len(self.lines))

    def inline(self, closed_jaxpr: Any, arguments: Sequence[Value]) -> list[Value]:
        """Adds the lines of a call, and returns its results."""
        jaxpr = closed_jaxpr.jaxpr
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        values.update(zip(jaxpr.constvars, map(self.load_constant, closed_jaxpr.consts), strict=True))

        def read(atom: Any) -> Value:
            if not isinstance(atom, Literal):
                return values[atom]
            if np.ndim(atom.val):
                return self.load_constant(atom.val)
            return Vector(literal(np.asarray(atom.val, _dtype(atom)).item(), _dtype(atom)), 1, per_row=False)

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(atom) for atom in equation.invars])
            values.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _apply(self, equation: JaxprEqn, operands: list[Any]) -> Sequence[Value]:
        name = equation.primitive.name
        if name in _CALLS:
            return self.inline(equation.params[_CALLS[name]], operands)
        if _changes_nothing(equation):
            return operands
        if name == "transpose":
            return [operands[0].transposed]
        if name == "dot_general":
            return [self._dot(equation, *operands)]
        if any(len(_shape(atom)) > 1 for atom in (*equation.invars, *equation.outvars)):
            raise _refusal(equation)
        if name == "unstack":
            return [self._element(operands[0], index) for index in range(operands[0].size)]
        return [self._of_vectors(equation, operands)]

    def _of_vectors(self, equation: JaxprEqn, operands: list[Vector]) -> Vector:
        name = equation.primitive.name
        result: Any = equation.outvars[0]
        size = result.aval.size
        if name == "reduce_sum":
            return self._sum(operands[0])
        if name == "stack":
            return self._stack(operands)
        if name == "broadcast_in_dim":
            template = f"tl.broadcast({{0}}, tl.arange(0, {padded(size)}))[0]"
        elif name == "integer_pow":
            power = " * ".join(["{0}"] * abs(equation.params["y"]))
            template = power if equation.params["y"] > 0 else f"1.0 / ({power})"
        elif (key := name if name in _ELEMENTWISE else f"{name}_{_dtype(result)}") in _ELEMENTWISE:
            template = _ELEMENTWISE[key]
        else:
            raise _refusal(equation)
        return self._elementwise(template, operands, size)

    def _elementwise(self, template: str, operands: Sequence[Vector], size: int) -> Vector:
        code = template.format(*(operand.beside(size) for operand in operands))
        return self.vector(code, size, any(operand.per_row for operand in operands))

    def _sum(self, vector: Vector) -> Vector:
        return self.vector(f"tl.sum({vector.zero_padded}, -1)", 1, vector.per_row)

    def _element(self, vector: Vector, index: int) -> Vector:
        return self.vector(f"tl.sum(tl.where({vector.columns} == {index}, {vector.code}, 0.0), -1)", 1, vector.per_row)

    def _stack(self, scalars: Sequence[Vector]) -> Vector:
        size = len(scalars)
        stacked = scalars[0]
        for index, scalar in enumerate(scalars[1:], start=1):
            select = f"tl.where(tl.arange(0, {padded(size)}) == {index}, {{0}}, {{1}})"
            stacked = self._elementwise(select, [scalar, stacked], size)
        return stacked

    def _dot(self, equation: JaxprEqn, left: Value, right: Value) -> Value:
        (left_axes, right_axes), (batch_axes, _) = equation.params["dimension_numbers"]
        left_type, right_type = map(_type, equation.invars)
        if batch_axes or len(left_axes) > 1 or max(left_type.ndim, right_type.ndim) > 2:
            raise _refusal(equation)
        product = Product(
            dtype="bfloat16" if jnp.bfloat16 in (left_type.dtype, right_type.dtype) else "float32",
            is_precise=jax.lax.Precision.HIGHEST in (equation.params["precision"] or ()),
        )
        if isinstance(left, Vector) and isinstance(right, Vector):
            is_outer = not left_axes or left_type.shape[left_axes[0]] == 1
            if is_outer and min(left.size, right.size) > 1:
                return Outer(left, right, product)
            products = self._elementwise("{0} * {1}", [left, right], max(left.size, right.size))
            return products if is_outer else self._sum(products)

        if not left_axes:
            raise _refusal(equation)
        first = _contracted_first(left, left_axes[0])
        second = _contracted_first(right, right_axes[0])
        if isinstance(first, Matrix) and isinstance(second, Matrix) and not (first.is_sum and second.is_sum):
            code = product.of(product.operand(first.transposed), product.operand(second))
            shape = (first.shape[1], second.shape[1])
            return Matrix(code, shape, is_sum=first.is_sum or second.is_sum, line=max(first.line, second.line))
        vector, matrix = (first, second) if isinstance(first, Vector) else (second, first)
        if not isinstance(vector, Vector) or not isinstance(matrix, Matrix) or matrix.is_sum:
            raise _refusal(equation)  # each row's own matrix is lost in the sum
        size = matrix.shape[1]
        if vector.per_row:
            return self.vector(product.of(product.operand(vector), product.operand(matrix)), size, per_row=True)
        return self.vector(f"tl.sum({vector.zero_padded}[:, None] * {matrix.code}, 0)", size, per_row=False)


def _contracted_first(value: Value, axis: int) -> Vector | Matrix:
    """An operand of a product, turned so that the axis which is summed over comes first."""
    if isinstance(value, Vector):
        return value
    matrix = value.summed if isinstance(value, Outer) else value
    return matrix.transposed if axis else matrix


def _changes_nothing(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    if name == "convert_element_type":
        return _dtype(equation.invars[0]) == _dtype(equation.outvars[0])
    if name == "transpose":
        long_axes = [axis for axis in equation.params["permutation"] if _type(equation.invars[0]).shape[axis] > 1]
        return long_axes == sorted(long_axes)
    return name in _RESHAPES and _shape(equation.invars[0]) == _shape(equation.outvars[0])
