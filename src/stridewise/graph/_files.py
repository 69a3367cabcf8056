"""GraphDef messages to and from files, binary or text, without TensorFlow."""

import io
from pathlib import Path
from typing import Any, NoReturn

from ..common.checks import show
from ..common.files import PathLike, reading, replacing
from ..errors import InvalidArgumentError
from ..runtime.lazy import import_extra

MAX_BYTES = 2**31 - 1  # protobuf's own limit
_MAX_TEXT_BYTES = 2**26  # text is parsed at about a megabyte a second
_SAVED_MODEL_STARTS = (b"\x08\x01\x12", b"saved_model_schema_version")  # in binary and in text
_TEXT_SUFFIXES = (".pbtxt", ".txt", ".textproto", ".txtpb")


def new_message() -> Any:
    return import_extra("tensorboard.compat.proto.graph_pb2", "graphdef").GraphDef()


def check_bytes(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise InvalidArgumentError(f"{what} is too large: {size} bytes, and the limit is {limit}")


def _refuse_saved_model(name: object) -> NoReturn:
    raise InvalidArgumentError(
        f"{name} is a SavedModel; it must be a GraphDef. Freeze it in TensorFlow first: "
        "`from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2`, "
        "`model = tf.saved_model.load(folder)`, "
        "`f = convert_variables_to_constants_v2(model.signatures['serving_default'])`, "
        "`tf.io.write_graph(f.graph, '.', 'frozen.pb', as_text=False)`"
    )


def parse(data: bytes, name: object) -> Any:
    if data.startswith(_SAVED_MODEL_STARTS):
        _refuse_saved_model(name)
    message = new_message()
    # Binary has control bytes among its first few: the tags of a node's fields.
    start = data[:4096]
    is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    is_text = is_utf16 or not any(byte < 32 and byte not in b"\t\n\r" for byte in start)
    check_bytes(str(name), len(data), _MAX_TEXT_BYTES if is_text else MAX_BYTES)
    with reading(name, "a GraphDef"):
        if is_text:
            # Line ends are translated, since the parser ends a comment only at "\n".
            text = io.TextIOWrapper(io.BytesIO(data), "utf-16" if is_utf16 else "utf-8-sig").read()
            import_extra("google.protobuf.text_format", "graphdef").Parse(text, message)
        else:
            message.ParseFromString(data)
    return message


def read_graph_def(path: PathLike) -> Any:
    """The `GraphDef` message in a binary or a text file, for `Scope.from_graph_def`.

    Raises:
        InvalidArgumentError: For a file that is too large, holds no nodes or is no GraphDef, or a SavedModel.
    """
    if Path(path, "saved_model.pb").is_file():
        _refuse_saved_model(path)
    check_bytes(str(path), Path(path).stat().st_size, MAX_BYTES)
    message = parse(Path(path).read_bytes(), path)
    if not message.node:
        raise InvalidArgumentError(f"{path} holds no nodes: it is empty, truncated or not a GraphDef")
    return message


def write_graph_def(graph_def: Any, path: PathLike, *, as_text: bool | None = None) -> None:
    """Write a `GraphDef` message, whole or not at all. By default a name such as `x.pbtxt` gets text.

    Args:
        graph_def: A message, such as `scope.to_graph_def()`.
        path: The file to write or replace.
        as_text: Whether to write text, whatever the name.

    Raises:
        InvalidArgumentError: If `graph_def` is not a message.
    """
    if not hasattr(graph_def, "SerializeToString"):
        raise InvalidArgumentError(
            f"graph_def must be a message, such as scope.to_graph_def(); got {show(graph_def)}"
        )
    if as_text is None:
        as_text = Path(path).suffix.lower() in _TEXT_SUFFIXES
    if as_text:
        data = import_extra("google.protobuf.text_format", "graphdef").MessageToString(graph_def).encode()
    else:
        data = graph_def.SerializeToString(deterministic=True)
    with replacing(path) as draft:
        draft.write_bytes(data)
