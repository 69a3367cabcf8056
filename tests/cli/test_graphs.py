import html
import re
from pathlib import Path

import numpy as np
import pytest

from stridewise.graph import Scope, ops, write_graph_def
from tests.graph.test_exchange import UNNEEDED

pytest.importorskip("tensorboard")


def test_run_and_show(cli):
    root = Scope.new_root_scope()
    x = ops.Placeholder(root.with_op_name("x"), np.float32, shape=(None, 2))
    handle = ops.VarHandleOp(root, np.float32, ())
    start = ops.AssignVariableOp(root.with_op_name("start"), handle, 10)
    ops.Mul(root.with_op_name("y"), x[::-1], ops.ReadVariableOp(root, handle))
    ops.NoOp(root.with_control_dependencies(start))
    write_graph_def(root.to_graph_def(), "graph.pb")
    np.save("x.npy", np.float32([[1, 2], [3, 4]]))
    cli("run graph.pb --feed x=x.npy --target start --fetch y -o out.npz")
    assert np.load("out.npz")["y"].tolist() == [[30, 40], [10, 20]]
    assert ["y", "Mul", "float32", "[?,", "2]", "StridedSlice,", "ReadVariableOp"] in map(
        str.split, cli("show graph.pb").splitlines()
    )
    chart = cli("show graph.pb --mermaid")
    assert chart.startswith("flowchart TD") and chart.count("-.->") == 1

    Path("cut.pb").write_bytes(Path("graph.pb").read_bytes()[:30])
    cli.refuses("show cut.pb", "truncated")
    cli.refuses("run graph.pb --fetch y -o no.npz", "placeholder 'x'")
    cli.refuses("run graph.pb --feed x=x.npy --fetch y -o no.npz", "has no value")
    cli.refuses("run graph.pb --feed x.npy --fetch y -o no.npz", "NAME=FILE")
    assert not Path("no.npz").exists()


def test_an_unsupported_node_blocks_only_what_needs_it(cli):
    Path("graph.pbtxt").write_text(UNNEEDED)
    np.save("x.npy", np.float32([1, 2]))
    cli("run graph.pbtxt --feed x=x.npy --fetch y -o out.npz")
    assert np.load("out.npz")["y"].tolist() == [-1, -2]
    cli.refuses("run graph.pbtxt --feed x=x.npy --fetch x -o out.npz", "pass --force")
    assert list(np.load("out.npz")) == ["y"]
    cli("run graph.pbtxt --feed x=x.npy --fetch x -o out.npz --force")
    assert list(np.load("out.npz")) == ["x"]
    assert "Svd (unsupported)" in cli("show graph.pbtxt")
    cli.refuses("run graph.pbtxt --feed x=x.npy --fetch z -o no.npz", "'Svd'")


def test_a_graphs_text_stays_text(cli):
    Path("graph.pbtxt").write_text(r'node { name: "a" op: "Foo\"]\nb[\"<i>#\033[2J" }')
    _, node = cli("show graph.pbtxt --mermaid").splitlines()
    label = re.fullmatch(r' *n0\["a<br>([^"<\]]*)(<br>[^"<]*)*"\]', node)[1]
    assert html.unescape(label.replace("#", "&#")) == r'Foo"]\nb["<i>#\x1b[2J (unsupported)'
    assert len(lines := cli("show graph.pbtxt").splitlines()) == 2 and lines[1].isprintable()
    assert cli.run("run graph.pbtxt --target a --fetch a -o no.npz")[2].strip().isprintable()
