"""The processor that kernels are compiled for, and the two switches that tests use to vary it."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

from ....errors import InvalidArgumentError


class Target(NamedTuple):
    cpu: str
    features: str
    vector_bytes: int
    converts_float16: bool
    bounds_check: bool


@cache
def target() -> Target:
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every system
        features = llvm.FeatureMap()
    widest = 32 if features.get("avx2") else 16
    if features.get("avx512bw"):
        widest = 64
    asked = os.environ.get("STRIDEWISE_VECTOR_BYTES") or str(widest)
    if asked not in ("16", "32", "64"):
        raise InvalidArgumentError(f"STRIDEWISE_VECTOR_BYTES must be 16, 32 or 64; got {asked!r}")
    bounds_check = os.environ.get("STRIDEWISE_BOUNDS_CHECK") == "1"
    if asked == "16" and widest > 16:  # compile for the oldest x86-64, with none of the later instructions
        return Target("x86-64", "", vector_bytes=16, converts_float16=False, bounds_check=bounds_check)
    is_arm = llvm.get_process_triple().startswith(("aarch64", "arm64"))
    if is_arm:  # a processor's name may imply SVE, where the system has it turned off and does not list it
        features.setdefault("sve", False)
    converts = is_arm or bool(features.get("f16c"))
    return Target(llvm.get_host_cpu_name(), features.flatten(), int(asked), converts, bounds_check)


def lanes_of(itemsize: int) -> int:
    return max(target().vector_bytes // itemsize, 2)
