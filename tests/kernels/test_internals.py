"""What the kernels assume about the insides of XLA, Numba and JAX. Each test says what to change if it fails."""

import shutil
import subprocess

import jax
import numba
import numpy as np
import pytest

import foxhunt_kernels as kernels
from foxhunt_kernels.ffi import handler
from foxhunt_kernels.numba.kernels import NO_REFERENCE_COUNTS
from foxhunt_kernels.tracing.program import Branch
from foxhunt_kernels.tracing.trace import trace

needs_a_c_compiler = pytest.mark.skipif(shutil.which("cc") is None, reason="needs a C compiler to read XLA's header")


def errors_from_xlas_header(facts):
    """The C compiler's messages about those of `facts` that are false in the header that jaxlib ships."""
    lines = ['#include "xla/ffi/api/c_api.h"', *(f'_Static_assert({fact}, "{fact}");' for fact in facts)]
    command = ["cc", "-fsyntax-only", "-w", "-I", jax.ffi.include_dir(), "-x", "c", "-"]
    return subprocess.run(command, input="\n".join(lines), capture_output=True, text=True).stderr


@needs_a_c_compiler
def test_the_ffi_handler_reads_xlas_structs_at_the_offsets_of_its_header():
    facts = [f"offsetof({struct}, {field}) == {offset}" for (struct, field), offset in handler.OFFSETS.items()]
    facts += [
        f"XLA_FFI_API_MAJOR == {handler.API_MAJOR}",
        f"XLA_FFI_API_MINOR >= {handler.API_MINOR}",
        f"XLA_FFI_Extension_Metadata == {handler.METADATA_EXTENSION}",
        "sizeof(((XLA_FFI_Metadata_Extension*)0)->extension_base.type) == 4",
        "sizeof(((XLA_FFI_Metadata*)0)->api_version.major_version) == 4",
        "sizeof(((XLA_FFI_Metadata*)0)->api_version.minor_version) == 4",
        "sizeof(((XLA_FFI_Metadata*)0)->traits) == 4",
    ]

    errors = errors_from_xlas_header(facts)

    assert not errors, f"XLA's C interface differs in JAX {jax.__version__}. Update ffi/handler.py.\n{errors}"


@needs_a_c_compiler
def test_a_wrong_offset_is_noticed():
    assert "offsetof(XLA_FFI_Buffer, data) == 0" in errors_from_xlas_header(["offsetof(XLA_FFI_Buffer, data) == 0"])


def test_numbas_private_option_still_turns_reference_counts_off():
    def counts_references(**options):
        function = numba.njit(lambda array: array[1:][0], **options)
        function(np.zeros(2))
        return "call void @NRT_" in "".join(function.inspect_llvm().values())

    assert counts_references()
    assert not counts_references(**NO_REFERENCE_COUNTS), (
        f"Numba {numba.__version__} ignores {NO_REFERENCE_COUNTS}. Update numba/kernels.py."
    )


@pytest.mark.parametrize(("where", "is_rare"), [(kernels.sometimes, False), (kernels.rarely, True)])
def test_a_jaxpr_still_shows_where_a_branch_is(where, is_rare):
    """If it did not, every kernel would give the same results and be several times slower."""
    program = trace(lambda x: [where(x > 0, lambda x: x + 1, x)], ["int32"])

    branches = [statement.is_rare for statement in program.body if isinstance(statement, Branch)]

    assert branches == [is_rare], f"JAX {jax.__version__} traces a nested jit differently. Update tracing/trace.py."
