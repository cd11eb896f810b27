"""Compiles LLVM's assembly for this CPU, with the LLVM that Numba brings."""

from typing import Any, NamedTuple

import llvmlite.binding as llvm


class MachineCode(NamedTuple):
    address: int  # of the entry function
    engine: Any  # owns the code, which is freed along with it


def _this_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_default_triple().create_target_machine(
        cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), opt=3, jit=True
    )


def compile_assembly(assembly: str, entry: str) -> MachineCode:
    machine = _this_machine()
    module = llvm.parse_assembly(assembly)
    module.verify()

    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)

    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return MachineCode(engine.get_function_address(entry), engine)
