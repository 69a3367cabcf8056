"""Keeps Dynamo out of our Python: it cannot trace forward-mode rules, and AOTAutograd sees the ops anyway."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from ._library import OPAQUE


@torch.compiler.allow_in_graph
def call_unseen(name: str, *arguments: Any, **options: Any) -> Any:
    if not name.endswith(".unpool"):  # its sizes may stay symbolic, and those of a window may not
        arguments = tree_map_only(torch.SymInt, int, arguments)
    return OPAQUE[name](*arguments, **options)
