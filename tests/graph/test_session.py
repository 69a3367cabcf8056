import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stridewise as sw
from stridewise.graph import Session, _session, ops
from tests.reference import BFLOAT16


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def variable(root, session, value, name=""):
    handle = ops.VarHandleOp(root.with_op_name(name), value.dtype, value.shape)
    session.run(targets=ops.AssignVariableOp(root, handle, value))
    return handle, ops.ReadVariableOp(root, handle)


def test_feeds_and_fetches(root):
    x = ops.Placeholder(root.with_op_name("x"), np.float32, shape=(None,))
    ops.Placeholder(root, np.float32)  # never needed, so never fed
    with Session(root) as session:
        middle = ops.Neg(root.with_op_name("middle"), x)
        end, fed = ops.Square(root, middle), np.float32([1, 2])
        results = session.run([end, "middle:0", "middle", x, ops.NoOp(root)], {"x:0": fed})
        assert [None if r is None else r.tolist() for r in results] == [
            [1, 4],
            [-1, -2],
            [-1, -2],
            [1, 2],
            None,
        ]
        assert not np.shares_memory(results[1], results[2]) and not np.shares_memory(results[3], fed)
        assert session.run(end, {middle: [3]}).tolist() == [9]
        for message, feeds in [
            ("placeholder 'x'", {}),
            ("'x:0' has dtype float64", {x: np.ones(2)}),
            ("'x:0' has shape", {x: 1}),
            ("no node named 'y'", {"y": 1}),
            ("twice", {x: [1], "x": [2]}),
        ]:
            with pytest.raises(sw.InvalidArgumentError, match=message):
                session.run(end, feeds)
    with pytest.raises(sw.FailedPreconditionError, match="closed"):
        session.run(end, {x: fed})


def test_a_constant_can_be_fed(root):
    begin = ops.Const(root, [0])
    part, session = ops.StridedSlice(root, [1, 2, 3], begin, [3], [1]), Session(root)
    assert [session.run(part).tolist(), session.run(part, {begin: [2]}).tolist()] == [[1, 2, 3], [3]]


def test_it_plans_once_and_frees_what_it_is_done_with(root, monkeypatch):
    y = x = ops.Placeholder(root, np.float64)
    for _ in range(40):
        y = ops.Neg(root, y)
    session, fed = Session(root), np.ones(2**17)
    session.run(y, {x: fed})
    monkeypatch.setattr(_session, "Schedule", None)
    assert peak_bytes(lambda: session.run(y, {x: fed})) < 2.5 * fed.nbytes


def test_an_earlier_read_never_changes(root):
    session = Session(root)
    handle, before = variable(root, session, np.arange(4))
    view = ops.Reshape(root, ops.ReverseV2(root, before, [0]), [2, 2])
    write = ops.ResourceStridedSliceAssign(
        root.with_control_dependencies(view), handle, [0], [4], [2], [7, 7]
    )
    later = root.with_control_dependencies(write)
    old, new = session.run([ops.Identity(later, view), ops.ReadVariableOp(later, handle)])
    session.run(
        targets=ops.ResourceStridedSliceAssign(root, handle, [0], [0], [-1], before, begin_mask=1, end_mask=1)
    )
    assert [old.tolist(), new.tolist(), session.run(before).tolist()] == [
        [[3, 2], [1, 0]],
        [7, 1, 7, 3],
        [3, 7, 1, 7],
    ]


def test_a_slice_assignment_does_not_copy_the_variable(root):
    session = Session(root)
    handle, read = variable(root, session, np.zeros((1000, 1000)))
    write = ops.ResourceStridedSliceAssign(root, handle, [5], [6], [1], ops.Add(root, read[5:6], 1))
    kept = session.run(read)
    assert peak_bytes(lambda: [session.run(targets=write) for _ in range(3)]) < 200_000
    assert session.run(read).sum() == 3000 and not kept.any()


def test_refused_assignments_change_nothing(root):
    session, value = Session(root), ops.Placeholder(root, np.int64)
    handle, read = variable(root, session, np.arange(3))
    for write in (
        ops.AssignVariableOp(root, handle, value),
        ops.AssignSubVariableOp(root, handle, value),
        ops.ResourceStridedSliceAssign(root, handle, [0], [2], [1], value),
    ):
        with pytest.raises(sw.InvalidArgumentError, match=f"'{write.node().name}'.*shape"):
            session.run(feeds={value: [9]}, targets=write)
    assert session.run(read).tolist() == [0, 1, 2]
    with pytest.raises(sw.FailedPreconditionError, match="'VarHandleOp' has no value"):
        Session(root).run(read)


def test_concurrent_runs_lose_no_update(root):
    session = Session(root)
    handle, read = variable(root, session, np.zeros(50_000))
    add = ops.AssignAddVariableOp(root, handle, np.ones(50_000))
    with ThreadPoolExecutor(6) as pool:
        spreads = list(pool.map(lambda _: np.ptp(session.run(read, targets=add)), range(300)))
    assert (session.run(read) == 300).all() and not any(spreads)


def test_saving_and_loading(root, tmp_path, monkeypatch):
    first, second, path = Session(root), Session(root), tmp_path / "state.npz"
    reads = [
        variable(root, first, np.arange(3).astype(dtype), name)[1]
        for name, dtype in (("file", "i2"), ("a/b", BFLOAT16))
    ]
    first.save_variables(path)
    assert np.load(path, allow_pickle=False)["file"].tolist() == [0, 1, 2]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(np.lib.format, "write_array", lambda *args, **kwargs: 1 / 0)
        first.save_variables(path)
    second.load_variables(path)
    assert [file.name for file in tmp_path.iterdir()] == ["state.npz"]

    np.savez(tmp_path / "wrong.npz", **{"a/b": np.ones(3, BFLOAT16)}, other=1)
    np.savez(tmp_path / "type.npz", **{"a/b": np.ones(3)})
    np.savez(tmp_path / "pickle.npz", **{"a/b": np.array([None])})
    (tmp_path / "cut.npz").write_bytes(path.read_bytes()[:100])
    for name, message in (
        ("wrong", "other"),
        ("type", "float64"),
        ("pickle", "pickle"),
        ("cut", "truncated"),
    ):
        with pytest.raises(sw.InvalidArgumentError, match=message):
            second.load_variables(tmp_path / f"{name}.npz")
    assert [(r.dtype, r.tolist()) for r in second.run(reads)] == [
        (np.int16, [0, 1, 2]),
        (BFLOAT16, [0, 1, 2]),
    ]
