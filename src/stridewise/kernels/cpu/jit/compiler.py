"""Compiles LLVM IR to object code for this processor, and loads that into memory."""

import threading

import llvmlite.binding as llvm

from ....errors import NoExecutableMemoryError
from .target import target

# llvmlite holds this during every call, also in finalisers. It is private, so a later release may lack it.
LLVM_LOCK = getattr(llvm.ffi.lib, "_lock", threading.RLock())


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target().cpu, features=target().features, opt=2, jit=True
    )


def _parse(source: str, machine: llvm.TargetMachine, context: llvm.ContextRef) -> llvm.ModuleRef:
    module = llvm.parse_assembly(source, context)
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    return module


def compile_source(source: str) -> bytes:
    """Compile to object code, with a fresh machine and context, so that LLVM keeps nothing afterwards."""
    with _machine() as machine, llvm.create_context() as context, _parse(source, machine, context) as module:
        module.verify()
        # The kernels are already vectorised and unrolled, so a few passes do what -O2 would.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        with passes, llvm.create_pass_builder(machine, options) as builder:
            passes.run(module, builder)
        return machine.emit_object(module)


def load(object_code: bytes) -> llvm.ExecutionEngine:
    """An engine that gives the addresses of the functions, and owns their memory."""
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise NoExecutableMemoryError(
            "Stridewise compiles its kernels as it runs, but this process may not make memory executable "
            f"({error.strerror}). Look for systemd's MemoryDenyWriteExecute, or SELinux's deny_execmem"
        ) from None
    machine = _machine()
    placeholder = _parse("", machine, llvm.get_global_context())
    engine = llvm.create_mcjit_compiler(placeholder, machine)
    engine.remove_module(placeholder)  # or the engine would set up a compiler for it
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code))
    engine.finalize_object()
    return engine
