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
def call_unseen(name: str, *arguments: Any, **options: Any) -> Any:
    if not name.endswith(".unpool"):  # its sizes may stay symbolic, and those of a window may not
        arguments = tuple(map(_specialised, arguments))
    return OPAQUE[name](*arguments, **options)
