"""Which rows have moved."""

from glove_stream.machine.arrays import Bools, Floats
from glove_stream.machine.jit import float32, kernel


@kernel
def mark_moved(old: Floats, new: Floats, tolerance: float, is_moved: Bools) -> None:
    """Half the squared distance, over both lengths, is 1 - cosine plus a term for the lengths."""
    for row in range(len(old)):
        distance = old_square = new_square = float32(0)
        for k in range(old.shape[1]):
            distance += (new[row, k] - old[row, k]) ** 2
            old_square += old[row, k] ** 2
            new_square += new[row, k] ** 2
        is_moved[row] = not distance <= 2 * tolerance * old_square**0.5 * new_square**0.5
