"""The general search: stage a tile, run a program's passes over it, then compare its taps."""

from functools import partial
from typing import cast

import numpy as np

from ....common.dtypes import FLOATS, INT64, from_integers
from ....geometry.windows import Geometry, Window
from ..jit import language as kl
from ..jit.language import Array, Value, Variable
from ..jit.launch import Launch, ceil_div
from ..jit.target import lanes_of
from ..jit.tracing import scratch, table
from .block import BLOCK, Block, Comparison, Results
from .programs import Patches, Program
from .pruning import promising_taps
from .staged_plan import StagedPlan, StagedVariant
from .staging import Stager, row_access
from .taps import padding_value
from .tiling import Tiling

_CYCLES_PER_TASK = 50_000


def _run_passes(comparison: Comparison, plan: StagedPlan, careful: bool) -> None:
    lanes = comparison.lanes
    for row in kl.loop(0, plan.pass_count * 4, 4):
        kl.stop_if_interrupted()
        target, count, start, stop = (plan.passes[row + i] for i in range(4))
        for index in kl.loop(0, count, 2 * BLOCK * lanes):
            block = Block(comparison, 2 * BLOCK, careful=careful, with_winners=False)
            source = plan.staged.at(index)
            for tap in kl.loop(start, stop):
                shifted = source.at(plan.offsets[tap])
                block.compare([shifted.load(i * lanes, lanes) for i in range(2 * BLOCK)], None)
            for i, best in enumerate(block.best):
                source.at(target)[i * lanes] = best


def _load_all(sources: list[Array], lanes: int, offset: Value) -> list[Value]:
    return [source.load(offset, lanes) for source in sources]


def _search_tile(
    variant: StagedVariant, plan: StagedPlan, first: Value, heights: Array, results: Results, careful: bool
) -> None:
    """`first` is the index of the tile's first output. Blocks at an edge step back, to stay inside."""
    skips_pruning = variant.prunes and careful  # the passes for pruning do not see NaN
    prunes = variant.prunes and not careful
    if variant.has_passes and not skips_pruning:
        _run_passes(variant.comparison, plan, careful)
    depth, height, width = plan.axes
    blocks = plan.blocks
    lanes = variant.block_lanes
    comparison = variant.comparison._replace(lanes=lanes)
    with_winners = results.winners is not None
    plane_step, row_step, _ = plan.output_steps
    heights_per_tap = plan.channels + variant.comparison.lanes
    for z in kl.loop(0, depth.tile):
        for row in kl.loop(0, height.tile, blocks.rows):
            y = kl.smaller(row, height.tile - blocks.rows)
            staged = plan.staged.at(z * plane_step + y * row_step)
            output = first + (z * height.out + y) * width.out * plan.channels
            phase = Variable(0)  # the channel under the first lane
            for start in kl.loop(0, blocks.span, lanes):
                kl.stop_if_interrupted()
                column = kl.smaller(start, blocks.span - lanes)
                phase.set(kl.select(column < start, blocks.last_phase, phase))
                block = Block(comparison, BLOCK, careful=careful, with_winners=with_winners)
                sources = [staged.at(column + blocks.staged_step * i) for i in range(BLOCK)]
                load = partial(_load_all, sources, lanes)
                for tap in (
                    promising_taps(block, plan.patches, load) if prunes else kl.loop(0, plan.tap_count)
                ):
                    tap_height = None
                    if variant.heights == "splat":
                        tap_height = heights[tap].splat(lanes)
                    elif variant.heights == "lanes":
                        tap_height = heights.at(phase).load(tap * heights_per_tap, lanes)
                    block.compare(
                        load(plan.offsets[tap]), plan.codes[tap] if with_winners else None, tap_height
                    )
                block.store([output + column + blocks.output_step * i for i in range(BLOCK)], *results)
                moved = phase + blocks.phase_step
                phase.set(kl.select(moved < plan.channels, moved, moved - plan.channels))


def _search(
    task: Value,
    variant: StagedVariant,
    plan: StagedPlan,
    x: Array,
    heights: Array,
    values: Array | None,
    winners: Array | None,
) -> None:
    depth, height, width = plan.axes
    heights = plan.patches.heights if variant.prunes else heights
    results = Results(values, winners)
    first_tile = task * plan.tiles_per_task
    for tile in kl.loop(first_tile, kl.smaller(first_tile + plan.tiles_per_task, plan.tiles)):
        volume = tile
        corner: list[Value] = []
        for axis in (width, height, depth):
            # The last tile steps back to stay whole. Where two overlap, they write the same values.
            corner.insert(0, kl.smaller(volume % axis.tiles * axis.tile, axis.out - axis.tile))
            volume = volume // axis.tiles
        z, y, column = corner
        first = (((volume * depth.out + z) * height.out + y) * width.out + column) * plan.channels
        volume_heights = (
            heights.at(volume % plan.height_sets * plan.tap_count) if variant.heights == "splat" else heights
        )

        stager = Stager(variant, plan)
        stager.stage(x.at(volume * depth.size * height.size * width.size * plan.channels), corner)
        if variant.comparison.propagate_nan:
            needs_care = stager.saw_nan() | (plan.always_careful > 0)
            for careful in (False, True):
                with kl.when(needs_care if careful else ~needs_care):
                    _search_tile(variant, plan, first, volume_heights, results, careful)
        else:
            _search_tile(variant, plan, first, volume_heights, results, careful=False)


def _padding(window: Window, comparison: Comparison) -> np.ndarray:
    work_type = comparison.work_type
    if window.border == "constant":
        value = window.cval
    elif work_type in FLOATS or comparison.has_headroom:
        value = padding_value(work_type, window.minimum)
    else:
        value = comparison.worst
    return (
        np.array([value], work_type)
        if work_type in FLOATS
        else from_integers(np.array([value], object), work_type)
    )


def staged_launch(
    geometry: Geometry,
    comparison: Comparison,
    tiling: Tiling,
    program: Program,
    height_sets: int,
    makes_nan: bool,
    cycles: float,
) -> Launch:
    window = geometry.window
    volumes, _, channels = geometry.volumes
    _, _, width = tiling.axes
    passes = []
    offsets = [program.offsets]
    stop = len(program.offsets)
    for step in program.passes:
        start = stop
        stop += len(step.offsets)
        passes += [step.target, step.length, start, stop]
        offsets.append(np.array(step.offsets))
    if height_sets == 0:
        heights = "none"
    elif height_sets > 1 and channels > 1:
        heights = "lanes"
    else:
        heights = "splat"
    variant = StagedVariant(
        comparison,
        tiling.block_lanes,
        cast(str, window.border),
        row_access(width.stride, channels, lanes_of(comparison.work_type.itemsize)),
        heights,
        bool(passes),
        program.patches is not None,
    )
    fills_with_nan = window.border == "constant" and window.cval != window.cval
    tiles = volumes * tiling.count
    tiles_per_task = max(int(_CYCLES_PER_TASK * tiles / cycles), 1)
    plan = StagedPlan(
        axes=tiling.axes,
        channels=channels,
        tiles=tiles,
        tiles_per_task=tiles_per_task,
        run_pitch=tiling.run_pitch,
        row_pitch=tiling.row_pitch,
        output_steps=tiling.output_steps,
        blocks=tiling.blocks,
        height_sets=height_sets,
        always_careful=makes_nan or fills_with_nan,
        tap_count=len(program.offsets),
        pass_count=len(program.passes),
        passes=table(np.array(passes, INT64)),
        offsets=table(np.concatenate(offsets, dtype=INT64)),
        codes=table(program.codes.astype(comparison.code_type)),
        padding=table(_padding(window, comparison)),
        run_bounds=scratch(INT64, 2 * width.runs),
        staged=scratch(comparison.work_type, program.staged_size),
        patches=program.patches or cast(Patches, ()),
    )
    return Launch(_search, variant, plan, tasks=ceil_div(tiles, tiles_per_task), cycles=cycles)
