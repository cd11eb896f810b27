"""A program as a Triton device function, for the hand-written kernels to call."""

import functools
import hashlib
import linecache
import math
from typing import Any, NamedTuple

import triton
import triton.language as tl

from foxhunt_kernels import triton_ptx
from foxhunt_kernels.emit import emit
from foxhunt_kernels.program import Branch, Operation, Program, Value

_TYPES = {"bool": "tl.int1", "int32": "tl.int32", "float32": "tl.float32"}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_INFIX |= {"shift_left": "<<", "shift_right_arithmetic": ">>"}
_OPERATORS = {
    **{name: f"{{0}} {symbol} {{1}}" for name, symbol in _INFIX.items()},
    "div_float32": "triton_ptx.divide({0}, {1})",
    "exp": "tl.exp({0})",
    "sqrt": "tl.sqrt({0})",
    "neg": "-{0}",
    "not": "~{0}",
    "abs": "tl.abs({0})",
    "max": "tl.maximum({0}, {1})",
    "min": "tl.minimum({0}, {1})",
    "select_n": "tl.where({0}, {2}, {1})",
    "convert_element_type_int32": "{0}.to(tl.int32)",
    "convert_element_type_float32": "{0}.to(tl.float32)",
}


class _Triton(NamedTuple):
    """Values that all lanes share stay scalars until they meet one that they do not."""

    shortest_branch: int  # operations; a shorter one is always run

    def template(self, operation: Operation) -> str:
        result, primitive, _ = operation
        return f"{result.name} = {_OPERATORS.get(primitive) or _OPERATORS[f'{primitive}_{result.dtype}']}"

    def spell(self, value: Value) -> str:
        number = value.constant if value.name or math.isfinite(value.constant) else f"float('{value.constant}')"
        return value.name or f"tl.full((), {number}, {_TYPES[value.dtype]})"

    def spread(self, value: Value) -> str:
        return f"tl.broadcast({self.spell(value)}, lane)[0]"

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        merges = [
            merge._replace(operands=(branch.condition, merge.result, merge.operands[2])) for merge in branch.merges
        ]
        if len(body) < self.shortest_branch:
            return [*body, *emit(branch.merges, self)]
        return [
            *(f"{merge.result.name} = {self.spread(merge.operands[1])}" for merge in branch.merges),
            f"if _any({self.spell(branch.condition)}):",
            *(f"    {line}" for line in [*body, *emit(merges, self)]),
        ]


@triton.jit
def _any(condition: tl.tensor) -> tl.tensor:
    return condition if len(condition.shape) == 0 else tl.max(condition.to(tl.int32), 0) != 0


@triton.jit
def _as(loaded: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """A float that was packed among integers is its bits."""
    return loaded.to(dtype, bitcast=dtype == tl.float32 and loaded.dtype == tl.int32)


@functools.cache
def device_function(program: Program, carried: int, shortest_branch: int) -> Any:
    """`function(lane, inputs) -> (the first `carried` outputs, the others)`, over tuples of blocks."""
    language = _Triton(shortest_branch)
    groups = (program.outputs[:carried], program.outputs[carried:])
    results = ", ".join(f"({''.join(f'{language.spread(value)}, ' for value in group)})" for group in groups)
    loads = (f"{value.name} = _as(inputs[{i}], {_TYPES[value.dtype]})" for i, value in enumerate(program.inputs))
    body = "".join(f"    {line}\n" for line in [*loads, *emit(program.body, language), f"return {results}"])
    name = f"step_{hashlib.sha256(body.encode()).hexdigest()[:12]}"
    source = f"def {name}(lane, inputs):\n{body}"
    # Triton compiles a function from its source, which it looks up by file name.
    linecache.cache[f"<{name}>"] = (len(source), None, source.splitlines(keepends=True), f"<{name}>")
    scope = {"tl": tl, "_any": _any, "_as": _as, "triton_ptx": triton_ptx, "__name__": __name__}
    exec(compile(source, f"<{name}>", "exec"), scope)
    return triton.jit(scope[name])
