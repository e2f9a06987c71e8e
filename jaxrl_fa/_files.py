"""Files that are written all or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

PARTIAL = ".partial"
"""What a file's name ends in until it is whole."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` in one step, so a crash leaves the old one or the new."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step."""
    with replacing(path) as file:
        file.write(text.encode())
