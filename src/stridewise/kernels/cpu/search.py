"""The search kernel: stage a tile, find each window's best value and winner, write them out."""

from typing import Any, NamedTuple

import numpy as np

from ...dtypes import FLOATS, INT128, headroom, limits
from .compiler import Scratch
from .language import Array, Value, Variable, constant, cover, larger, loop, select, smaller, when
from .numbers import narrow, round_sum
from .staging import Stager
from .taps import padding_value
from .tiling import BLOCK, TiledAxis


class Variant(NamedTuple):
    """What is compiled in."""

    input_type: np.dtype
    work_type: np.dtype
    lanes: int
    minimum: bool
    propagate_nan: bool
    border: str
    access: tuple[str, int]
    heights: str  # "none", "splat" (one for all lanes) or "lanes" (channels share a row)
    has_passes: bool


class Plan(NamedTuple):
    """What is read when the kernel runs. `Tiling` explains the pitches."""

    axes: tuple[TiledAxis, ...]
    channels: int
    tiles: int
    tiles_per_task: int
    run_pitch: int
    row_pitch: int
    output_steps: tuple[int, ...]
    block_rows: int
    block_span: int
    block_step: int
    result_step: int
    result_pitch: int
    result_plane: int
    phase_step: int  # how far the channel under lane 0 moves from one vector to the next
    height_sets: int  # volume i takes set i % height_sets
    always_careful: int
    tap_count: int
    pass_count: int
    passes: np.ndarray  # target, count, and the start and stop of its offsets
    offsets: np.ndarray  # the taps', then the passes'
    codes: np.ndarray
    padding: np.ndarray
    run_bounds: Scratch
    staged: Scratch
    best: Scratch
    winner: Scratch


def code_type(work_type: np.dtype) -> np.dtype:
    """Tap codes are as wide as the values beside them, so that one mask selects both."""
    return np.dtype(f"i{8 if work_type == INT128 else work_type.itemsize}")


def worst_value(variant: Variant) -> Any:
    """What a window with no candidate keeps."""
    if variant.work_type in FLOATS or variant.work_type.itemsize == variant.input_type.itemsize < 16:
        return limits(variant.input_type)[variant.minimum]
    return headroom(variant.work_type) * (1 if variant.minimum else -1)


class _Block:
    """The best values and winners of a few vectors, held in registers across all taps."""

    def __init__(self, variant: Variant, source: Array, step: Any, careful: bool, with_winners: bool) -> None:
        self.variant, self.careful = variant, careful
        self.sources = [source.at(step * i) for i in range(BLOCK)]
        worst = constant(worst_value(variant), variant.work_type, variant.lanes)
        none = constant(-1, code_type(variant.work_type), variant.lanes)
        self.best = [Variable(worst) for _ in range(BLOCK)]
        self.winners = [Variable(none) for _ in range(BLOCK * with_winners)]

    def compare(self, offset: Value, height: Value | None = None, code: Value | None = None) -> None:
        variant = self.variant
        for i, best in enumerate(self.best):
            value = pixel = self.sources[i].load(offset, variant.lanes)
            if height is not None:
                value = round_sum(pixel - height if variant.minimum else pixel + height, variant.input_type)
            # Taps come last to first, so a tie replaces; padding is NaN, or far beyond any number.
            wins = value <= best if variant.minimum else value >= best
            improved = (smaller if variant.minimum else larger)(value, best)
            if self.careful:
                real_nan = value.is_nan() & self._is_real(pixel)
                real_nan = real_nan if height is None else real_nan & self._is_real(height)
                wins, improved = wins | real_nan, select(real_nan, np.nan, improved)
            best.set(improved)
            if self.winners:
                self.winners[i].set(select(wins, code, self.winners[i]))

    @staticmethod
    def _is_real(value: Value) -> Value:
        bits = code_type(value.dtype)
        return ~value.view(bits).equals(int(padding_value(value.dtype).view(bits)))


def _run_passes(variant: Variant, plan: Any, careful: bool) -> None:
    for row in loop(0, plan.pass_count * 4, 4):
        target, count, start, stop = (plan.passes[row + i] for i in range(4))
        for index in loop(0, count, BLOCK * variant.lanes):
            block = _Block(variant, plan.staged.at(index), variant.lanes, careful, with_winners=False)
            for tap in loop(start, stop):
                block.compare(plan.offsets[tap])
            for i, best in enumerate(block.best):
                plan.staged[target + index + i * variant.lanes] = best


def _search_tile(
    variant: Variant, plan: Any, extent: list[Value], heights: Any, careful: bool, with_winners: bool
) -> None:
    if variant.has_passes:
        _run_passes(variant, plan, careful)
    lanes = variant.lanes
    for z in loop(0, extent[0]):
        for y in loop(0, extent[1], plan.block_rows):
            source = plan.staged.at(z * plan.output_steps[0] + y * plan.output_steps[1])
            result = z * plan.result_plane + y * plan.result_pitch
            phase = Variable(0)
            for column in loop(0, plan.block_span, lanes):
                block = _Block(variant, source.at(column), plan.block_step, careful, with_winners)
                for tap in loop(0, plan.tap_count):
                    height = None
                    if variant.heights == "splat":
                        height = heights[tap].splat(lanes)
                    elif variant.heights == "lanes":
                        height = heights.at(phase).load(tap * (plan.channels + lanes), lanes)
                    block.compare(plan.offsets[tap], height, plan.codes[tap] if with_winners else None)
                for scratch, vectors in ((plan.best, block.best), (plan.winner, block.winners)):
                    for i, vector in enumerate(vectors):
                        scratch.at(result + plan.result_step * i)[column] = vector
                moved = phase + plan.phase_step
                phase.set(select(moved < plan.channels, moved, moved - plan.channels))


def _write_tile(
    variant: Variant,
    plan: Any,
    volume: Value,
    corner: list[Value],
    extent: list[Value],
    values: Any,
    winners: Any,
) -> None:
    depth, height, width = plan.axes
    for z in loop(0, extent[0]):
        for y in loop(0, extent[1]):
            row = (volume * depth.out + corner[0] + z) * height.out + corner[1] + y
            target = (row * width.out + corner[2]) * plan.channels
            result = z * plan.result_plane + y * plan.result_pitch
            for index, lanes in cover(extent[2] * plan.channels, variant.lanes):
                if values is not None:
                    values.at(target)[index] = narrow(plan.best.at(result).load(index, lanes), values.dtype)
                if winners is not None:
                    winners.at(target)[index] = (
                        plan.winner.at(result).load(index, lanes).astype(winners.dtype)
                    )


def search(
    task: Value, variant: Variant, plan: Any, x: Array, heights: Any, values: Any, winners: Any
) -> None:
    depth, height, width = plan.axes
    first = task * plan.tiles_per_task
    for tile in loop(first, smaller(first + plan.tiles_per_task, plan.tiles)):
        volume, corner = tile, []
        for axis in (width, height, depth):
            corner.insert(0, volume % axis.tiles * axis.tile)
            volume = volume // axis.tiles
        extent = [smaller(axis.tile, axis.out - start) for axis, start in zip(plan.axes, corner)]
        own_heights = (
            heights.at(volume % plan.height_sets * plan.tap_count) if variant.heights == "splat" else heights
        )

        stager = Stager(variant, plan)
        stager.stage(x.at(volume * depth.size * height.size * width.size * plan.channels), corner)
        if stager.watches_nan:
            needs_care = stager.saw_nan() | (plan.always_careful > 0)
            for careful in (False, True):
                with when(needs_care if careful else ~needs_care):
                    _search_tile(variant, plan, extent, own_heights, careful, winners is not None)
        else:
            _search_tile(variant, plan, extent, own_heights, False, winners is not None)
        _write_tile(variant, plan, volume, corner, extent, values, winners)
