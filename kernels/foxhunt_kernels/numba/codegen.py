"""Writes a program as SIMD code in LLVM's assembly.

The vectors are written out, because LLVM's loop vectoriser cannot skip a branch that no lane takes.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from foxhunt_kernels.tracing.emit import emit
from foxhunt_kernels.tracing.program import Branch, Merge, Operation, Program, Value

VECTOR_LANES = 16

_TYPES = {"bool": "i1", "int32": "i32", "float32": "float"}
_COMPARISONS = ("lt", "le", "gt", "ge")
_LOGIC = {name: f"{name} T {{0}}, {{1}}" for name in ("and", "or", "xor")}
_EQUALITY = {name: f"icmp {name} T {{0}}, {{1}}" for name in ("eq", "ne")}
# By the first operand's type. In a template, T stands for that type, M for a mask's and R for the result's.
_OPERATORS = {
    "bool": {
        **_LOGIC,
        **_EQUALITY,
        "not": "icmp eq T {0}, zeroinitializer",
        "select_n": "select M {0}, R {2}, R {1}",
        "to_int32": "zext T {0} to R",
        "to_float32": "uitofp T {0} to R",
    },
    "int32": {
        **_LOGIC,
        **_EQUALITY,
        **{name: f"{name} T {{0}}, {{1}}" for name in ("add", "sub", "mul")},
        **{name: f"icmp s{name} T {{0}}, {{1}}" for name in _COMPARISONS},
        **{name: f"call T @llvm.s{name}(T {{0}}, T {{1}})" for name in ("min", "max")},
        "neg": "sub T zeroinitializer, {0}",
        "abs": "call T @llvm.abs(T {0}, i1 false)",
        "shift_left": "shl T {0}, {1}",
        "shift_right_arithmetic": "ashr T {0}, {1}",
        "to_float32": "sitofp T {0} to R",
    },
    "float32": {
        **{name: f"f{name} T {{0}}, {{1}}" for name in ("add", "sub", "mul", "div")},
        **{name: f"fcmp o{name} T {{0}}, {{1}}" for name in (*_COMPARISONS, "eq")},
        **{name: f"call nnan nsz T @llvm.{name}num(T {{0}}, T {{1}})" for name in ("min", "max")},
        "ne": "fcmp une T {0}, {1}",
        "neg": "fneg T {0}",
        "abs": "call T @llvm.fabs(T {0})",
        **{name: f"call T @llvm.{name}(T {{0}})" for name in ("exp", "sqrt")},
        "to_int32": "fptosi T {0} to R",
    },
}


class MemoryLayout(NamedTuple):
    """Where a program finds its inputs and leaves its outputs, in a table of 32-bit words with a column for each lane.

    Input i is row i, unless it is among the `shared_inputs`. The first `state_size` outputs replace their inputs.
    """

    columns: int  # 1, or a multiple of VECTOR_LANES
    state_size: int
    first_output: int  # the row of the first output that is not state
    shared_inputs: range = range(0)  # the inputs that are read from the bars, as one word for all lanes

    @property
    def vector_width(self) -> int:
        return min(self.columns, VECTOR_LANES)

    def row_of_output(self, index: int) -> int:
        return index if index < self.state_size else self.first_output + index - self.state_size


class LLVMLanguage(NamedTuple):
    """LLVM's assembly over vectors of `width` lanes, or over scalars if `width` is 1."""

    width: int

    def type(self, dtype: str) -> str:
        return f"<{self.width} x {_TYPES[dtype]}>" if self.width > 1 else _TYPES[dtype]

    def template(self, operation: Operation) -> str:
        result = operation.result
        operand_dtype = operation.operands[0].dtype
        name = f"to_{result.dtype}" if operation.primitive == "convert_element_type" else operation.primitive
        types = {"T": self.type(operand_dtype), "M": self.type("bool"), "R": self.type(result.dtype)}
        instruction = _OPERATORS[operand_dtype][name].translate(str.maketrans(types))
        return f"%{result.name} = {instruction}"

    def operand(self, value: Value) -> str:
        if not value.is_constant:
            return f"%{value.name}"
        literal = _literal(value)
        return f"splat ({_TYPES[value.dtype]} {literal})" if self.width > 1 else literal

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        label = branch.merges[0].result.name
        selects = [merge._replace(result=_if_taken(merge)).as_select() for merge in branch.merges]
        return [
            f"br label %{label}.test",
            f"{label}.test:",
            f"%{label}.bits = bitcast {self.type('bool')} {self.operand(branch.condition)} to i{self.width}",
            f"%{label}.any = icmp ne i{self.width} %{label}.bits, 0",
            f"br i1 %{label}.any, label %{label}.body, label %{label}.join",
            f"{label}.body:",
            *body,
            *emit(selects, self),
            f"br label %{label}.done",
            f"{label}.done:",
            f"br label %{label}.join",
            f"{label}.join:",
            *(self._join(merge, label) for merge in branch.merges),
        ]

    def _join(self, merge: Merge, label: str) -> str:
        taken = f"[{self.operand(_if_taken(merge))}, %{label}.done]"
        skipped = f"[{self.operand(merge.old)}, %{label}.test]"
        return f"%{merge.result.name} = phi {self.type(merge.result.dtype)} {taken}, {skipped}"

    def load_row(self, value: Value, row: int, columns: int) -> Iterator[str]:
        """Reads this block of lanes from a row of the table."""
        name = self.operand(value)
        yield f"{name}.offset = mul i64 {row}, {columns}"
        yield f"{name}.at = getelementptr i32, ptr %block, i64 {name}.offset"
        yield f"{name}.words = load {self.type('int32')}, ptr {name}.at, align 4"
        yield self._from_words(value)

    def load_shared(self, value: Value, row: int) -> Iterator[str]:
        """Reads this bar's word from a row of the shared inputs, and gives it to every lane."""
        name = self.operand(value)
        words = self.type("int32")
        yield f"{name}.offset = mul i64 {row}, %bars"
        yield f"{name}.at = getelementptr i32, ptr %bar, i64 {name}.offset"
        if self.width > 1:
            yield f"{name}.one = load <1 x i32>, ptr {name}.at, align 4"
            yield f"{name}.words = shufflevector <1 x i32> {name}.one, <1 x i32> poison, {words} zeroinitializer"
        else:
            yield f"{name}.words = load {words}, ptr {name}.at, align 4"
        yield self._from_words(value)

    def _from_words(self, value: Value) -> str:
        name = self.operand(value)
        words = self.type("int32")
        if value.dtype == "bool":
            return f"{name} = icmp ne {words} {name}.words, zeroinitializer"
        return f"{name} = bitcast {words} {name}.words to {self.type(value.dtype)}"

    def store_row(self, value: Value, row: int, columns: int) -> Iterator[str]:
        cast = "zext" if value.dtype == "bool" else "bitcast"
        words = self.type("int32")
        yield f"%out{row} = {cast} {self.type(value.dtype)} {self.operand(value)} to {words}"
        yield f"%out{row}.at = getelementptr i32, ptr %block, i64 {row * columns}"
        yield f"store {words} %out{row}, ptr %out{row}.at, align 4"


def _literal(value: Value) -> str:
    if value.dtype == "float32":
        return "0x" + struct.pack(">d", value.constant).hex()  # LLVM spells a float with the bits of a double
    return str(int(value.constant))


def _if_taken(merge: Merge) -> Value:
    """The merge's result on the path that runs the branch's body."""
    return Value(f"{merge.result.name}.new", merge.result.dtype)


def _block_lines(program: Program, layout: MemoryLayout) -> Iterator[str]:
    """The loads, the program and the stores, for one vector of lanes."""
    language = LLVMLanguage(layout.vector_width)
    for row, value in enumerate(program.inputs):
        if row in layout.shared_inputs:
            yield from language.load_shared(value, layout.shared_inputs.index(row))
        else:
            yield from language.load_row(value, row, layout.columns)

    yield from emit(program.body, language)

    for index, value in enumerate(program.outputs):
        is_unchanged = index < layout.state_size and value == program.inputs[index]
        if not is_unchanged:
            yield from language.store_row(value, layout.row_of_output(index), layout.columns)


def assembly(program: Program, layout: MemoryLayout) -> str:
    """`void run(table, bar, bars, lanes)`, which runs `program` in place on the table's first `lanes` columns.

    The shared inputs are `[inputs, bars]`, and `bar` points at this bar's word of the first.
    """
    block = "\n".join(_block_lines(program, layout))
    return f"""
define void @run(ptr noalias %table, ptr noalias %bar, i64 %bars, i64 %lanes) "min-legal-vector-width"="512" {{
entry:
  br label %loop
loop:
  %lane = phi i64 [0, %entry], [%next, %latch]
  %block = getelementptr i32, ptr %table, i64 %lane
{block}
  br label %latch
latch:
  %next = add i64 %lane, {layout.vector_width}
  %more = icmp slt i64 %next, %lanes
  br i1 %more, label %loop, label %exit
exit:
  ret void
}}
"""
