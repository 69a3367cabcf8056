"""Keeps Dynamo out of our Python: it cannot trace forward-mode rules, and AOTAutograd sees the ops anyway."""

from typing import Any

import torch

from ._modes import OPAQUE


def _specialised(argument: object) -> object:
    """An argument with plain integers in place of symbolic ones."""
    if isinstance(argument, tuple | list):
        items = list(map(_specialised, argument))
        return items if isinstance(argument, list) else tuple(items)
    return int(argument) if isinstance(argument, torch.SymInt) else argument


@torch.compiler.allow_in_graph
def call_untraced(name: str, *arguments: Any, **options: Any) -> Any:
    function, keeps_symbolic_sizes = OPAQUE[name]
    if not keeps_symbolic_sizes:
        arguments = tuple(map(_specialised, arguments))
    return function(*arguments, **options)
