"""Keeps Dynamo out of our Python: it cannot trace forward-mode rules, and AOTAutograd sees the ops anyway."""

from typing import Any

import torch

from ._requests import serve


@torch.compiler.allow_in_graph
def serve_unseen(request: str, *arguments: Any) -> Any:
    return serve(request, *arguments)
