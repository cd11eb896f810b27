"""A program as SIMD machine code, through Numba's own LLVM.

The vectors are written out, because LLVM's loop vectoriser cannot skip a branch that no lane takes.
"""

import functools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from foxhunt_kernels.emit import emit
from foxhunt_kernels.program import Branch, Operation, Program, Value

VECTOR_LANES = 16

_TYPES = {"bool": "i1", "int32": "i32", "float32": "float"}
_COMPARISONS = ("lt", "le", "gt", "ge")
_LOGIC = {name: f"{name} T {{0}}, {{1}}" for name in ("and", "or", "xor")}
_EQUALITY = {name: f"icmp {name} T {{0}}, {{1}}" for name in ("eq", "ne")}
# By the first operand's type, which is T. M is the type of a mask, and R the result's.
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


class Vectors(NamedTuple):
    """LLVM's assembly, over vectors of `width` lanes, or over scalars for one."""

    width: int

    def type(self, dtype: str) -> str:
        return f"<{self.width} x {_TYPES[dtype]}>" if self.width > 1 else _TYPES[dtype]

    def template(self, operation: Operation) -> str:
        result, primitive, (first, *_) = operation
        name = f"to_{result.dtype}" if primitive == "convert_element_type" else primitive
        types = {"T": self.type(first.dtype), "M": self.type("bool"), "R": self.type(result.dtype)}
        return f"%{result.name} = " + _OPERATORS[first.dtype][name].translate(str.maketrans(types))

    def spell(self, value: Value) -> str:
        if value.name:
            return f"%{value.name}"
        is_float = value.dtype == "float32"
        digits = f"0x{struct.pack('>d', value.constant).hex()}" if is_float else int(value.constant)
        return f"splat ({_TYPES[value.dtype]} {digits})" if self.width > 1 else str(digits)

    def branch(self, branch: Branch, body: list[str]) -> list[str]:
        label = branch.merges[0].result.name
        taken = [
            merge._replace(result=Value(f"{merge.result.name}.new", merge.result.dtype)) for merge in branch.merges
        ]
        joins = (
            f"%{result.name} = phi {self.type(result.dtype)} "
            f"[%{result.name}.new, %{label}.done], [{self.spell(operands[1])}, %{label}.test]"
            for result, _, operands in branch.merges
        )
        return [
            f"br label %{label}.test\n{label}.test:",
            f"%{label}.bits = bitcast {self.type('bool')} {self.spell(branch.condition)} to i{self.width}",
            f"%{label}.any = icmp ne i{self.width} %{label}.bits, 0",
            f"br i1 %{label}.any, label %{label}.body, label %{label}.join\n{label}.body:",
            *body,
            *emit(taken, self),
            f"br label %{label}.done\n{label}.done:\nbr label %{label}.join\n{label}.join:",
            *joins,
        ]

    def load(self, value: Value, row: int, stride: int | None) -> Iterator[str]:
        """From a row of the table, or with no `stride` one word of the bar for all lanes."""
        name, words = f"%{value.name}", self.type("int32")
        yield f"{name}.offset = mul i64 {row}, {stride or '%bars'}"
        yield f"{name}.at = getelementptr i32, ptr {'%block' if stride else '%bar'}, i64 {name}.offset"
        if stride is None and self.width > 1:
            yield f"{name}.one = load <1 x i32>, ptr {name}.at, align 4"
            yield f"{name}.words = shufflevector <1 x i32> {name}.one, <1 x i32> poison, {words} zeroinitializer"
        else:
            yield f"{name}.words = load {words}, ptr {name}.at, align 4"
        if value.dtype == "bool":
            yield f"{name} = icmp ne {words} {name}.words, zeroinitializer"
        else:
            yield f"{name} = bitcast {words} {name}.words to {self.type(value.dtype)}"

    def store(self, value: Value, row: int, stride: int) -> Iterator[str]:
        cast, words = "zext" if value.dtype == "bool" else "bitcast", self.type("int32")
        yield f"%out{row} = {cast} {self.type(value.dtype)} {self.spell(value)} to {words}"
        yield f"%out{row}.at = getelementptr i32, ptr %block, i64 {row * stride}"
        yield f"store {words} %out{row}, ptr %out{row}.at, align 4"


def _lines(program: Program, shared: range, rows: Sequence[int], width: int, stride: int) -> Iterator[str]:
    language = Vectors(width)
    yield "define void @run(ptr noalias %table, ptr noalias %bar, i64 %bars, i64 %lanes)"
    yield '"min-legal-vector-width"="512" {'
    yield "entry:\nbr label %loop\nloop:\n%lane = phi i64 [0, %entry], [%next, %latch]"
    yield "%block = getelementptr i32, ptr %table, i64 %lane"
    for row, value in enumerate(program.inputs):
        yield from language.load(value, *((shared.index(row), None) if row in shared else (row, stride)))
    yield from emit(program.body, language)
    for row, value in zip(rows, program.outputs, strict=True):
        if value not in program.inputs[row : row + 1]:
            yield from language.store(value, row, stride)
    yield f"br label %latch\nlatch:\n%next = add i64 %lane, {width}\n%more = icmp slt i64 %next, %lanes"
    yield "br i1 %more, label %loop, label %exit\nexit:\nret void\n}"


def assembly(program: Program, shared: range, rows: tuple[int, ...], width: int, stride: int) -> str:
    """`void run(table, bar, bars, lanes)`, which works in place on a table of 32-bit words, `stride` lanes to a row.

    Input i is row i of the table, unless it is among the `shared`, which are `bars` words apart from `bar` on.
    Outputs go to `rows`.
    """
    return "\n".join(_lines(program, shared, rows, width, stride))


class Function(NamedTuple):
    address: int
    engine: Any  # owns the machine code


@functools.cache
def compile_function(program: Program, shared: range, rows: tuple[int, ...], width: int, stride: int) -> Function:
    return compile_assembly(assembly(program, shared, rows, width, stride), "run")


def compile_assembly(text: str, entry: str) -> Function:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
    machine = llvm.Target.from_default_triple().create_target_machine(**cpu, opt=3, jit=True)
    module = llvm.parse_assembly(text)
    module.verify()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return Function(engine.get_function_address(entry), engine)
