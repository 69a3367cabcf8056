"""`stridewise run` and `stridewise show`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ..common.files import load_array, save_arrays
from ..errors import InvalidArgumentError
from ..graph import Node, Output, Scope, Session, read_graph_def
from .outputs import check_array_destination
from .terminal import PATH, printable, say


@click.command()
@click.argument("graph", type=PATH)
@click.option(
    "--fetch", multiple=True, required=True, help="A tensor to compute, such as y:0. Repeat it for more."
)
@click.option(
    "--output", "-o", type=PATH, required=True, help="The .npz file for the results, named as fetched."
)
@click.option("--feed", multiple=True, help="NAME=FILE.npy. Repeat it for more.")
@click.option("--target", multiple=True, help="An op to run first, such as an initialiser.")
@click.option("--force", is_flag=True, help="Replace the output if it exists.")
def run(
    graph: Path, fetch: Sequence[str], output: Path, feed: Sequence[str], target: Sequence[str], force: bool
) -> None:
    """Run a TensorFlow graph, without TensorFlow.

    GRAPH is a GraphDef, binary or text. Only the nodes that the fetches and targets need are run. It is an
    error if one of those is not supported.

    Example: stridewise run graph.pb --feed x=x.npy --fetch y -o results.npz
    """
    files: dict[str, Path] = {}
    for entry in feed:
        name, _, path = entry.partition("=")
        if not path or name in files:
            raise InvalidArgumentError(f"--feed is {entry!r}; it must be NAME=FILE.npy, once for each name")
        files[name] = Path(path)
    check_array_destination(output, ".npz", force, graph, *files.values())
    feeds: dict[str, Any] = {name: load_array(path) for name, path in files.items()}
    with Session(Scope.from_graph_def(read_graph_def(graph), strict=False)) as session:
        for name in target:
            session.run(feeds=feeds, targets=name)
        results = dict(zip(fetch, session.run(list(fetch), feeds), strict=True))
    if empty := [name for name, value in results.items() if value is None]:
        raise InvalidArgumentError(f"--fetch {empty[0]} has no output; run it with --target")
    check_array_destination(output, ".npz", force)  # it may have appeared meanwhile
    save_arrays(output, results)
    listed = ", ".join(f"{name} {value.dtype} {value.shape}" for name, value in results.items())
    say(f"Wrote {output}: {listed}")


def _op_of(node: Node) -> str:
    return f"{node.attrs['op']} (unsupported)" if node.op_type == "Unsupported" else node.op_type


def _describe(tensor: Output) -> str:
    if tensor.dtype.names:  # a handle, or an unsupported node's output
        return tensor.dtype.names[0]
    if tensor.shape is None:
        return f"{tensor.dtype} [...]"
    sizes = ", ".join("?" if size is None else str(size) for size in tensor.shape)
    return f"{tensor.dtype} [{sizes}]"


def _for_mermaid(text: str) -> str:
    """Escape, as numeric entities, every character that Mermaid could read as markup."""
    return re.sub(r"[^\w ./,?()-]", lambda match: f"#{ord(match[0])};", printable(text))


@click.command()
@click.argument("graph", type=PATH)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid flowchart.")
def show(graph: Path, mermaid: bool) -> None:
    """List the nodes of a GraphDef, binary or text, with their inputs and shapes.

    Example: stridewise show graph.pb --mermaid
    """
    nodes = Scope.from_graph_def(read_graph_def(graph), strict=False).graph.nodes
    if mermaid:
        ids = {node: f"n{number}" for number, node in enumerate(nodes)}
        print("flowchart TD")
        for node in nodes:
            label = "<br>".join(map(_for_mermaid, [node.name, _op_of(node), *map(_describe, node.outputs)]))
            print(f'    {ids[node]}["{label}"]')
            for edge in node.in_edges:
                print(f"    {ids[edge.src]} {'-.->' if edge.dst_input < 0 else '-->'} {ids[node]}")
        return
    rows = [["node", "op", "output", "inputs"]]
    for node in nodes:
        sources = [source.name.removesuffix(":0") for source in node.inputs]
        sources += [f"^{source.name}" for source in node.control_inputs]
        cells = node.name, _op_of(node), "; ".join(map(_describe, node.outputs)), ", ".join(sources)
        rows.append([printable(cell) for cell in cells])
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for row in rows:
        print("  ".join(map(str.ljust, row, [*widths, 0])).rstrip())
