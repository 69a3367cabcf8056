"""What the staged search is compiled for, and what it is told when it runs."""

from typing import Literal, NamedTuple

from ..jit.language import Array
from .block import Comparison
from .programs import Patches
from .tiling import Blocks, TiledAxis


class RowAccess(NamedTuple):
    """How staging copies a run of pixels: all at once, by shuffling lanes, or pixel by pixel."""

    kind: Literal["contiguous", "shuffled", "pixels"]
    stride: int = 1  # set only for "shuffled"
    lanes: int = 1  # set only for "pixels": the channels that one load moves


class StagedVariant(NamedTuple):
    comparison: Comparison  # at the full vector width, for staging and passes
    block_lanes: int  # fewer, if the output's rows are short
    border: str
    access: RowAccess
    heights: str  # "none", "splat" (one for all lanes) or "lanes" (channels share a row)
    has_passes: bool
    prunes: bool


class StagedPlan(NamedTuple):
    axes: tuple[TiledAxis, ...]
    channels: int
    tiles: int
    tiles_per_task: int
    run_pitch: int
    row_pitch: int
    output_steps: tuple[int, ...]
    blocks: Blocks
    height_sets: int  # volume i takes set i % height_sets
    always_careful: int  # 1 if a NaN can come from a height or from `cval`, which staging does not see
    tap_count: int
    pass_count: int
    passes: Array  # target, count, and the start and stop of its offsets
    offsets: Array  # the taps', then the passes'
    codes: Array
    padding: Array
    run_bounds: Array
    staged: Array
    patches: Patches  # empty unless it prunes
