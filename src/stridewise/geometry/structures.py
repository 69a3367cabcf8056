"""One step of binary morphology, and what its element allows: folding, a distance, a reconstruction."""

from typing import NamedTuple

import numpy as np

from .windows import Window

_MAX_DIAMOND = 32  # folding more steps into a diamond saves nothing more
_MAX_BOX = 2**40
_BALL_ROWS = 110  # a ball with more rows than this is faster as a threshold of distances


class BinaryStep(NamedTuple):
    """An erosion or a dilation of a plain bool array."""

    window: Window
    element: np.ndarray | None  # as the search takes it; None for a box
    connectivity: int = 0  # of a centred element that `generate_binary_structure` makes; otherwise 0
    ball_square: int = 0  # the squared radius, of a large centred ball; otherwise 0

    @classmethod
    def of(cls, structure: np.ndarray, centre: tuple[int, ...], erodes: bool, border: bool) -> "BinaryStep":
        """The step by a structure.

        As in SciPy, an erosion reads at `p + tap - centre`, and a dilation at `p - tap + centre`.
        """
        sides = [(index, size - 1 - index) for index, size in zip(centre, structure.shape, strict=True)]
        ones = (1,) * structure.ndim
        is_box = bool(structure.all())
        padding = tuple(pair if erodes else pair[::-1] for pair in sides)
        window = Window(
            structure.shape,
            strides=ones,
            rates=ones,
            padding=padding,
            pooling=is_box,
            minimum=erodes,
            border="constant",
            cval=int(border),
            unbatched=True,
        )
        step = cls(window, None if is_box else np.flip(structure).copy())
        if any(before != after for before, after in sides):
            return step
        offsets = np.ix_(*[np.arange(-radius, radius + 1) for radius in centre])
        squares = np.asarray(sum(offset**2 for offset in offsets))
        largest = int(squares[structure].max(initial=0))
        if not np.array_equal(structure, squares <= largest):
            return step
        if max(centre, default=0) <= 1:
            return step._replace(connectivity=largest)
        is_whole = all(radius == 0 or radius**2 <= largest < (radius + 1) ** 2 for radius in centre)
        if is_whole and _rows(structure) > _BALL_ROWS:
            return step._replace(ball_square=largest)
        return step

    @property
    def erodes(self) -> bool:
        return self.window.minimum

    @property
    def axes(self) -> list[int]:
        return [axis for axis, size in enumerate(self.window.size) if size > 1]

    @property
    def nbytes(self) -> int:
        return 0 if self.element is None else self.element.nbytes

    @property
    def holds_centre(self) -> bool:
        """Whether the element holds its centre. If so, repeating the step changes each item at most once."""
        tap = self.window.origin_tap()
        assert tap is not None
        return self.element is None or bool(self.element.flat[-1 - tap if self.erodes else tap])

    def halo(self, iterations: int) -> tuple[int, ...]:
        return tuple(iterations * max(self.window.reach(axis)) for axis in range(self.window.rank))

    def moves(self) -> np.ndarray:
        """[taps, axes]: the steps by which a dilation carries ones, or an erosion zeros."""
        taps = np.ones(self.window.size, bool) if self.element is None else self.element
        befores = [self.window.reach(axis)[0] for axis in range(self.window.rank)]
        return np.array(befores, np.int64) - np.argwhere(np.flip(taps) if self.erodes else taps)

    def is_one_way(self) -> bool:
        """Whether no chain of moves leads back to where it began, as they all go to one side."""
        moves = self.moves()
        while len(moves):
            goes_one_way = (moves >= 0).all(axis=0) | (moves <= 0).all(axis=0)
            leaves = moves[:, goes_one_way].any(axis=1)
            if not leaves.any():
                return False
            moves = moves[~leaves]
        return True

    def is_two_way(self) -> bool:
        """Whether each move has its reverse."""
        moves = self.moves()
        return np.array_equal(moves, -moves[::-1])

    def folded(self, iterations: int) -> tuple["BinaryStep", int]:
        """One larger step that does several of the `iterations` at once, and their number.

        Only a box and a 2-D cross are folded: other elements would give another result near the border.
        """
        rank = len(self.axes)
        window = self.window
        is_box = rank > 0 and self.connectivity == rank
        if iterations > 1 and is_box:
            count = min(iterations, _MAX_BOX)
            radii = [count if size > 1 else 0 for size in window.size]
            size = tuple(2 * radius + 1 for radius in radii)
            padding = tuple(zip(radii, radii, strict=True))
            return BinaryStep(window._replace(size=size, padding=padding), None), count
        is_cross = rank == 2 and self.connectivity == 1
        if iterations > 1 and is_cross:
            count = min(iterations, _MAX_DIAMOND)
            centre = tuple(count if size > 1 else 0 for size in window.size)
            diamond = sum(np.ix_(*[np.abs(np.arange(-radius, radius + 1)) for radius in centre])) <= count
            return BinaryStep.of(np.asarray(diamond), centre, self.erodes, bool(window.cval)), count
        return self, 1


def _rows(structure: np.ndarray) -> int:
    return int(np.count_nonzero(structure.squeeze().any(axis=-1)))
