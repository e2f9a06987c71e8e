"""A large saved array, read a few rows at a time. Replay buffers may not fit in memory twice."""

import math
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

PIECE_BYTES = 2**24


class Rows:
    """The array in an open `.npy` file. Indexing its first axis reads; in order is fastest.

    The file is read through once at the start, so that damage shows now.
    """

    def __init__(self, file: IO[bytes], dtype: str) -> None:
        np.lib.format.read_magic(file)
        self._shape, _, _ = np.lib.format.read_array_header_2_0(file)
        self._file, self._dtype, self._start = file, np.dtype(dtype), file.tell()
        self._row_bytes = math.prod(self._shape[1:]) * self._dtype.itemsize
        size = sum(map(len, iter(lambda: file.read(PIECE_BYTES), b"")))
        if size != self._shape[0] * self._row_bytes:
            raise ValueError("an array is not as long as its header says")

    def __getitem__(self, index: Any) -> np.ndarray:
        wanted = np.arange(self._shape[0])[index]
        rows = np.empty((wanted.size, *self._shape[1:]), self._dtype)
        for i, row in enumerate(wanted.flat):
            if i and row == wanted.flat[i - 1]:  # going back would unzip from the start again
                rows[i] = rows[i - 1]
                continue
            self._file.seek(self._start + int(row) * self._row_bytes)
            for piece in pieces(rows[i : i + 1]):
                piece[:] = np.frombuffer(self._file.read(piece.size), np.uint8)
        return rows.reshape(wanted.shape + self._shape[1:])


def pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of the bytes of a contiguous array, each small enough to copy."""
    data = array.reshape(-1).view(np.uint8)
    return (data[first : first + PIECE_BYTES] for first in range(0, data.size, PIECE_BYTES))
