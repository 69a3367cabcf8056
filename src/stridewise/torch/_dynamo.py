"""Keeps Dynamo out of our Python: it cannot trace forward-mode rules, and AOTAutograd sees the ops anyway."""

from typing import Any

import torch

from ._library import OPAQUE


@torch.compiler.allow_in_graph
def call_unseen(name: str, *arguments: Any, **options: Any) -> Any:
    return OPAQUE[name](*arguments, **options)
