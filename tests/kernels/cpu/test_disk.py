"""Kernels on disk: a file is run only if it is whole, private, and made for this very kernel."""

import os
import stat

import llvmlite.binding as llvm
import numpy as np
import pytest

import stridewise as sw
from stridewise import ndimage
from stridewise.kernels.cpu.jit import compiler, disk, kernels
from stridewise.kernels.cpu.jit.launch import Launch
from stridewise.kernels.cpu.jit.target import target
from stridewise.runtime import kernel_folder, source

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("STRIDEWISE_KERNEL_DIR", str(tmp_path / "kernels"))
    monkeypatch.setattr(kernel_folder, "_room", 0)
    kernel_folder.folder.cache_clear()
    yield tmp_path / "kernels"
    kernel_folder.folder.cache_clear()


@pytest.fixture
def compiles(monkeypatch, folder):
    """`compiles(dtype)` filters as a new process would, checks the result, and says whether it compiled."""
    sources, compile_source = [], compiler.compile_source
    monkeypatch.setattr(compiler, "compile_source", lambda text: sources.append(text) or compile_source(text))

    def compiles(dtype="u1"):
        sw.empty_cache()
        sources.clear()
        assert ndimage.maximum_filter(np.array([1, 5, 2, 0, 0, 3], dtype), 3).tolist() == [5, 5, 5, 2, 3, 3]
        return bool(sources)

    return compiles


def test_a_kernel_is_compiled_once(compiles, folder):
    assert compiles() and not compiles()
    assert len(list(folder.iterdir())) == 1


DAMAGES = {
    "empty": lambda content: b"",
    "only its checksum": lambda content: content[:32],
    "cut": lambda content: content[:-1],
    "longer": lambda content: content + b"\0",
    "zeros": lambda content: bytes(len(content)),
    "a bit of the checksum": lambda content: bytes([content[0] ^ 1]) + content[1:],
    "a bit of the code": lambda content: content[:300] + bytes([content[300] ^ 1]) + content[301:],
}


@pytest.mark.parametrize("damage", DAMAGES.values(), ids=DAMAGES)
def test_a_damaged_file_is_compiled_anew_and_mended(damage, compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert compiles() and not compiles()


def test_files_that_were_swapped_are_not_run(compiles, folder):
    assert compiles("u1") and compiles("f4")
    first, second = folder.iterdir()
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert compiles("u1") and compiles("f4")


@pytest.mark.parametrize(
    "change", ["processor", "features", "width", "numpy", "llvmlite", "python", "source"]
)
def test_a_file_for_another_processor_or_version_is_not_run(change, compiles, folder, monkeypatch):
    compiles()
    (old,) = folder.iterdir()
    targets = {
        "processor": {"cpu": "other"},
        "features": {"features": "+other"},
        "width": {"vector_bytes": 8},
    }
    versions = {
        "numpy": (np, "__version__"),
        "llvmlite": (disk.llvmlite, "__version__"),
        "python": (disk.sys, "version"),
    }
    if change in targets:
        monkeypatch.setattr(disk, "target", lambda: target()._replace(**targets[change]))
    elif change in versions:
        monkeypatch.setattr(*versions[change], "0.1")
    else:
        monkeypatch.setattr(disk, "_source_digest", lambda: b"other")
    assert compiles()
    (new,) = set(folder.iterdir()) - {old}
    new.write_bytes(old.read_bytes())  # even under the right name
    assert compiles()


def test_nothing_is_read_or_kept_once_the_source_has_changed_under_the_process(compiles, folder, monkeypatch):
    assert compiles("u1")
    monkeypatch.setattr(source, "_FIRST_STAMPS", source._FIRST_STAMPS[1:])
    assert compiles("u1") and compiles("f4") and len(list(folder.iterdir())) == 1


def test_a_kernel_from_outside_the_package_is_not_kept(folder):
    def outsider(task, variant, plan, array):
        array[0] = 7

    Launch(outsider, None, (), tasks=1, cycles=0)(array := np.zeros(1))
    assert array[0] == 7 and not folder.exists()


def test_an_empty_variable_keeps_none(compiles, monkeypatch, tmp_path):
    monkeypatch.setenv("STRIDEWISE_KERNEL_DIR", "")
    monkeypatch.chdir(tmp_path)
    assert compiles() and compiles() and not list(tmp_path.iterdir())


def test_by_default_they_lie_in_the_users_cache(compiles, monkeypatch, tmp_path):
    monkeypatch.delenv("STRIDEWISE_KERNEL_DIR")
    monkeypatch.setattr(
        kernel_folder.platformdirs, "user_cache_path", lambda name, appauthor: tmp_path / name
    )
    assert compiles() and not compiles() and len(list((tmp_path / "stridewise" / "kernels").iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_no_error(compiles, folder):
    folder.write_text("a file in its place")
    assert compiles() and compiles()


def test_a_folder_in_the_place_of_a_file_is_no_error(compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.unlink()
    path.mkdir()
    assert compiles() and list(folder.iterdir()) == [path]


def test_the_folder_may_be_deleted_at_any_time(compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.unlink()
    folder.rmdir()
    assert compiles() and not compiles()


@posix_only
def test_a_pipe_in_the_place_of_a_file_does_not_hang(compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.unlink()
    os.mkfifo(path, 0o600)
    assert compiles() and not compiles()


@posix_only
def test_a_file_that_others_can_write_is_not_run(compiles, folder):
    compiles()
    (path,) = folder.iterdir()
    path.chmod(0o666)
    assert compiles() and not compiles()


@posix_only
@pytest.mark.parametrize(("owner", "is_run"), [(1000, True), (0, True), (1001, False)])
def test_only_the_users_files_and_roots_are_run(compiles, monkeypatch, owner, is_run):
    compiles()
    fstat = os.fstat
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setattr(os, "fstat", lambda file: os.stat_result((*fstat(file)[:4], owner, *fstat(file)[5:])))
    assert compiles() != is_run


@posix_only
def test_others_may_read_a_named_folder_but_not_the_default_one(compiles, folder, monkeypatch, tmp_path):
    umask = os.umask(0o002)
    try:
        compiles()
        monkeypatch.delenv("STRIDEWISE_KERNEL_DIR")
        monkeypatch.setattr(
            kernel_folder.platformdirs, "user_cache_path", lambda name, appauthor: tmp_path / name
        )
        kernel_folder.folder.cache_clear()
        compiles()
    finally:
        os.umask(umask)
    paths = [folder, *folder.iterdir(), kernel_folder.folder()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o755, 0o644, 0o700]


def test_an_arm_processor_with_sve_turned_off_gets_none(monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.delenv("STRIDEWISE_VECTOR_BYTES", raising=False)
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "neoverse-v1")
    text = """define <2 x i64> @product(<2 x i64> %a, <2 x i64> %b) {
        %c = mul <2 x i64> %a, %b
        ret <2 x i64> %c
    }"""

    def has_sve(**listed):
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(neon=True, **listed))
        monkeypatch.setattr(compiler, "target", target.__wrapped__)
        return "z0." in compiler._machine().emit_assembly(llvm.parse_assembly(text))

    assert has_sve(sve=True) and not has_sve()


def test_the_folder_is_bounded_and_loses_only_our_oldest_files(folder, monkeypatch):
    monkeypatch.setattr(kernel_folder, "MAX_BYTES", 2**16)
    folder.mkdir()
    (folder / "notes.txt").write_bytes(bytes(2**17))
    for number in range(40):
        disk.write(str(number), disk.Compiled(bytes(32), bytes(5000)))
        ours = list(folder.glob("*.stridewise-kernel"))
        assert sum(path.stat().st_size for path in ours) <= 2**16
        for path in ours:  # age them all, since a clock may be too coarse
            os.utime(path, (path.stat().st_mtime - 10,) * 2)
    kept = [number for number in range(40) if disk.read(str(number))]
    assert len(kept) >= 6 and kept == list(range(40 - len(kept), 40)) and (folder / "notes.txt").exists()


def test_the_check_of_keys_sees_one_that_is_ambiguous(monkeypatch):
    monkeypatch.setattr(kernels, "CHECKS_KEYS", True)
    hidden = [1]

    def body(task, variant, plan, array):
        array[0] = hidden[0]

    Launch(body, None, (), tasks=1, cycles=0)(np.zeros(1))
    hidden[0] = 2
    with pytest.raises(AssertionError, match="ambiguous"):
        Launch(body, None, (), tasks=1, cycles=0)(np.zeros(1))
