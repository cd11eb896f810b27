"""A JAX function as ONNX nodes, by walking its jaxpr, so that nothing that it computes is written a second time."""

import itertools
import string
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core
from onnx import NodeProto, helper, numpy_helper

from foxhunt_jax.errors import InputError


class Tensor(NamedTuple):
    """A value that depends on the model's inputs. All others are NumPy arrays, worked out during the walk."""

    name: str


Value = Tensor | np.ndarray


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self._numbers = itertools.count()

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """An input may be a tensor, an array, or a list of integers such as a shape."""
        names = [self._name(x) for x in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{next(self._numbers)}"], **attributes))
        return Tensor(self.nodes[-1].output[0])

    def _name(self, x: Any) -> str:
        if isinstance(x, Tensor):
            return x.name
        array = np.array(x, np.int64) if isinstance(x, list | tuple) else np.asarray(x)
        return self.add("Constant", value=numpy_helper.from_array(array)).name

    def call(self, function: Callable, examples: Sequence[Any], inputs: Sequence[Value]) -> list[Value]:
        """The leaves of `function(*inputs)`, where the inputs have the shapes and types of `examples`."""
        return self._walk(jax.make_jaxpr(function)(*examples), inputs)

    def _walk(self, closed: Any, inputs: Sequence[Value]) -> list[Value]:
        """`closed` is a jaxpr with or without its constants, since JAX's calls hold either."""
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = map(np.asarray, getattr(closed, "consts", ()))
        values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for equation in jaxpr.eqns:
            results = self._translate(equation, [read(atom) for atom in equation.invars])
            values |= zip(equation.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _translate(self, equation: Any, x: list[Value]) -> list[Any]:
        name = equation.primitive.name
        is_known = [not isinstance(value, Tensor) for value in x]
        if name in _CALLS:
            return self._walk(equation.params[_CALLS[name]], x)
        if all(is_known):
            return _evaluate(equation, x)
        if name in _MOVES and all(is_known[1:]):
            return _move(self, equation, x)
        if name in _OPERATORS:
            return [self.add(_OPERATORS[name], *x)]
        if name in _RULES:
            return [_RULES[name](self, equation, *x)]
        raise _unsupported(name)


def _unsupported(what: str) -> InputError:
    return InputError(f"The network uses JAX's {what}, which the export cannot write as ONNX. Build it without.")


def _evaluate(equation: Any, x: Sequence[Any]) -> list[np.ndarray]:
    results = equation.primitive.bind(*x, **equation.params)
    return [np.asarray(result) for result in (results if equation.primitive.multiple_results else [results])]


def _shape(equation: Any) -> list[int]:
    return list(equation.outvars[0].aval.shape)


def _constant(equation: Any, number: float) -> np.ndarray:
    return np.asarray(number, equation.invars[0].aval.dtype)


def _move(graph: Graph, equation: Any, x: list[Any]) -> list[Tensor]:
    """Any operation that only picks elements is run on their numbers, which shows where each comes from."""
    aval = equation.invars[0].aval
    name = equation.primitive.name
    numbers = np.arange(aval.size, dtype=np.int32).reshape(aval.shape)
    elements = graph.add("Reshape", x[0], [-1])
    other_operands = x[1:]
    if name == "pad":  # the padding's value becomes one more element, and its number pads the numbers
        elements = graph.add("Concat", elements, x[1][None], axis=0)
        other_operands = [np.int32(aval.size)]
    sources = _evaluate(equation, [numbers, *other_operands])
    if any(source.min(initial=0) < 0 for source in sources):
        raise _unsupported(f"{name} beyond the end of an array")
    return [graph.add("Gather", elements, source) for source in sources]


def _broadcast(graph: Graph, equation: Any, x: Value) -> Tensor:
    kept = dict(zip(equation.params["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True))
    shape = _shape(equation)
    with_unit_axes = graph.add("Reshape", x, [kept.get(axis, 1) for axis in range(len(shape))])
    return graph.add("Expand", with_unit_axes, shape)


def _reshape(graph: Graph, equation: Any, x: Value) -> Tensor:
    if equation.primitive.name == "reshape" and equation.params["dimensions"] is not None:
        x = graph.add("Transpose", x, perm=equation.params["dimensions"])
    return graph.add("Reshape", x, _shape(equation))


def _dot(graph: Graph, equation: Any, a: Value, b: Value) -> Tensor:
    (summed_a, summed_b), (batch_a, batch_b) = equation.params["dimension_numbers"]
    letters = iter(string.ascii_lowercase)
    left = [next(letters) for _ in equation.invars[0].aval.shape]
    shared = {j: left[i] for i, j in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True)}
    right = [shared.get(j) or next(letters) for j in range(equation.invars[1].aval.ndim)]
    result = [left[i] for i in batch_a] + [letter for letter in left + right if letter not in shared.values()]
    return graph.add("Einsum", a, b, equation=f"{''.join(left)},{''.join(right)}->{''.join(result)}")


def _convolve(graph: Graph, equation: Any, x: Value, kernel: Value) -> Tensor:
    params = equation.params
    x_order, kernel_order, result_order = params["dimension_numbers"]
    if max(params["lhs_dilation"]) > 1 or params["batch_group_count"] > 1:
        raise _unsupported("transposed convolution")
    result = graph.add(
        "Conv",
        graph.add("Transpose", x, perm=x_order),
        graph.add("Transpose", kernel, perm=kernel_order),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
        pads=np.transpose(params["padding"]).ravel().tolist(),
    )
    return graph.add("Transpose", result, perm=np.argsort(result_order).tolist())


def _select(graph: Graph, equation: Any, which: Value, *cases: Value) -> Tensor:
    if equation.invars[0].aval.dtype != bool:
        raise _unsupported("select_n among more than two cases")
    if equation.outvars[0].aval.dtype == bool:  # onnxruntime has no Where for these
        if_true = graph.add("And", which, cases[1])
        if_false = graph.add("And", graph.add("Not", which), cases[0])
        return graph.add("Or", if_true, if_false)
    return graph.add("Where", which, cases[1], cases[0])


def _stack(graph: Graph, equation: Any, *x: Value) -> Tensor:
    axis = equation.params["axis"]
    return graph.add("Concat", *(graph.add("Unsqueeze", part, [axis]) for part in x), axis=axis)


def _reduction(operator: str) -> Callable[..., Tensor]:
    return lambda graph, e, x: graph.add(operator, x, e.params["axes"], keepdims=0, noop_with_empty_axes=1)


# Each with the parameter that holds the function called.
_CALLS = {"jit": "jaxpr", "checkpoint": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_MOVES = {"slice", "dynamic_slice", "gather", "rev", "pad", "split", "unstack", "tile"}
_SAME_NAME = "abs add and cos div erf exp floor log max min mul neg not or pow sign sin sqrt sub tanh"
_OPERATORS = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "add_any": "Add",
    "copy": "Identity",
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
    "stop_gradient": "Identity",
}
_RULES: dict[str, Callable[..., Tensor]] = {
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda graph, e, *x: graph.add("Concat", *x, axis=e.params["dimension"]),
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda graph, e, x: graph.add("Cast", x, to=onnx_type(e.params["new_dtype"])),
    "dot_general": _dot,
    "erfc": lambda graph, e, x: graph.add("Sub", _constant(e, 1), graph.add("Erf", x)),
    "expm1": lambda graph, e, x: graph.add("Sub", graph.add("Exp", x), _constant(e, 1)),
    "integer_pow": lambda graph, e, x: graph.add("Pow", x, _constant(e, e.params["y"])),
    "log1p": lambda graph, e, x: graph.add("Log", graph.add("Add", x, _constant(e, 1))),
    "ne": lambda graph, e, a, b: graph.add("Not", graph.add("Equal", a, b)),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_sum": _reduction("ReduceSum"),
    "reshape": _reshape,
    "rsqrt": lambda graph, e, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "select_n": _select,
    "square": lambda graph, e, x: graph.add("Mul", x, x),
    "squeeze": _reshape,
    "stack": _stack,
    "transpose": lambda graph, e, x: graph.add("Transpose", x, perm=e.params["permutation"]),
}
