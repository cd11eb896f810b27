"""Writes a program as a Triton device function, for the hand-written kernels to call."""

import hashlib
import linecache
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import triton
import triton.language as tl

from foxhunt_kernels.memo import computed_once
from foxhunt_kernels.tracing.emit import emit
from foxhunt_kernels.tracing.program import Branch, Operation, Program, Value
from foxhunt_kernels.triton import ptx

TYPES = {"bool": "tl.int1", "int32": "tl.int32", "float32": "tl.float32"}
# By primitive, or where the result's type matters by `primitive_dtype`.
OPERATORS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div_float32": "ptx.divide({0}, {1})",
    "neg": "-{0}",
    "abs": "tl.abs({0})",
    "max": "tl.maximum({0}, {1})",
    "min": "tl.minimum({0}, {1})",
    "exp": "tl.exp({0})",
    "sqrt": "tl.sqrt({0})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "shift_left": "{0} << {1}",
    "shift_right_arithmetic": "{0} >> {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "select_n": "tl.where({0}, {2}, {1})",
    "convert_element_type_int32": "{0}.to(tl.int32)",
    "convert_element_type_float32": "{0}.to(tl.float32)",
}


def literal(number: float, dtype: str) -> str:
    digits = number if math.isfinite(number) else f"float('{number}')"
    return f"tl.full((), {digits}, {TYPES[dtype]})"


class _TritonLanguage(NamedTuple):
    """A value that all lanes share stays a scalar until it meets one that differs between them."""

    shortest_branch: int  # in operations; a shorter one is always run

    def template(self, operation: Operation) -> str:
        result, primitive, _ = operation
        key = primitive if primitive in OPERATORS else f"{primitive}_{result.dtype}"
        return f"{result.name} = {OPERATORS[key]}"

    def operand(self, value: Value) -> str:
        if not value.is_constant:
            return value.name
        return literal(value.constant, value.dtype)

    def in_every_lane(self, value: Value) -> str:
        return f"tl.broadcast({self.operand(value)}, lane)[0]"

    def tuple_of(self, values: Sequence[Value]) -> str:
        items = "".join(f"{self.in_every_lane(value)}, " for value in values)
        return f"({items})"

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        if len(body) < self.shortest_branch:
            return [*body, *emit([merge.as_select() for merge in branch.merges], self)]

        # Each result starts as the old value, and the body overwrites it in the lanes whose condition holds.
        defaults = [f"{merge.result.name} = {self.in_every_lane(merge.old)}" for merge in branch.merges]
        overwrites = [
            merge._replace(condition=branch.condition, old=merge.result).as_select() for merge in branch.merges
        ]
        test = f"if _any({self.operand(branch.condition)}):"
        return [*defaults, test, *_indented([*body, *emit(overwrites, self)])]


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


@triton.jit
def _any(condition: tl.tensor) -> tl.tensor:
    return condition if len(condition.shape) == 0 else tl.max(condition.to(tl.int32), 0) != 0


@triton.jit
def _as(loaded: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Converts an input to `dtype`. A float that was packed among integers arrives as its bits."""
    return loaded.to(dtype, bitcast=dtype == tl.float32 and loaded.dtype == tl.int32)


@computed_once
def device_function(program: Program, state_size: int, shortest_branch: int) -> Any:
    """`function(lane, inputs) -> (the first `state_size` outputs, the others)`, over tuples of blocks."""
    language = _TritonLanguage(shortest_branch)
    loads = [f"{value.name} = _as(inputs[{i}], {TYPES[value.dtype]})" for i, value in enumerate(program.inputs)]
    state = language.tuple_of(program.outputs[:state_size])
    others = language.tuple_of(program.outputs[state_size:])
    lines = [*loads, *emit(program.body, language), f"return {state}, {others}"]
    return jit_from_lines("step", ["lane", "inputs"], lines, _any=_any, _as=_as)


def jit_from_lines(prefix: str, parameters: Sequence[str], lines: Sequence[str], **names: Any) -> Any:
    """The Triton function with this body, which may use `tl`, `ptx` and `names`."""
    definition = f"({', '.join(parameters)}):\n" + "\n".join(_indented(lines))
    name = f"{prefix}_{hashlib.sha256(definition.encode()).hexdigest()[:12]}"
    source = f"def {name}{definition}\n"

    # Triton compiles a function from its source, which it looks up by file name.
    filename = f"<{name}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = {"tl": tl, "ptx": ptx, "__name__": __name__, **names}
    exec(compile(source, filename, "exec"), scope)
    return triton.jit(scope[name])
