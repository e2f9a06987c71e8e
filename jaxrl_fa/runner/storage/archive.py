"""Named arrays in one file.

Arrays go in a NumPy `.npz`, whose zip container has a checksum for each. orbax cannot serve: it
writes host arrays from the first process only, and reads brackets in a path as a pattern.
"""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxrl_fa._files import replacing
from jaxrl_fa.runner.storage import rows

_LARGE_BYTES = 2**26


def save(path: Path, arrays: Mapping[str, Sequence[np.ndarray]]) -> None:
    """Write a file, and read it back. Each array is given as parts to join along the first axis."""
    try:
        with replacing(path) as file:
            with zipfile.ZipFile(file, "w", compresslevel=1) as archive:
                for name, parts in arrays.items():
                    _write(archive, name, parts)
            with zipfile.ZipFile(file) as archive:
                if (damaged := archive.testzip()) is not None:
                    raise OSError(f"{damaged} does not read back as it was written")
    except (OSError, zipfile.BadZipFile) as error:
        raise OSError(
            f"could not write {path}, though earlier checkpoints are whole: {error}"
        ) from error


def load(
    path: Path, prefix: str | tuple[str, ...] = "", lazy: str | tuple[str, ...] = ()
) -> dict[str, Any]:
    """The arrays whose names start with `prefix`. Damage raises an exception.

    Args:
        lazy: a large array whose name starts with this is left in the file, as `Rows`.
    """
    arrays: dict[str, Any] = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            name, _, dtype = member.removesuffix(".npy").rpartition(" as ")
            if not name.startswith(prefix):
                continue
            if name.startswith(lazy) and archive.getinfo(member).file_size > _LARGE_BYTES:
                arrays[name] = rows.Rows(archive.open(member), dtype)
            else:
                with archive.open(member) as file:
                    arrays[name] = np.lib.format.read_array(file).view(dtype)
                    if file.read(1):  # the checksum is tested at a member's end
                        raise ValueError(f"{name} is longer than its header says")
    return arrays


def _write(archive: zipfile.ZipFile, name: str, parts: Sequence[np.ndarray]) -> None:
    dtype = parts[0].dtype
    # Frames shrink tenfold or more, and floats hardly at all.
    archive.compression = zipfile.ZIP_DEFLATED if dtype.kind in "biu" else zipfile.ZIP_STORED
    # A header cannot name types such as bfloat16, so the member's name does.
    stored = (
        dtype if dtype.kind in "biufc" and dtype.isbuiltin == 1 else np.dtype(f"u{dtype.itemsize}")
    )
    shape = sum(map(len, parts)), *parts[0].shape[1:]
    with archive.open(f"{name} as {dtype.name}.npy", "w", force_zip64=True) as file:
        header = {"descr": stored.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_2_0(file, header)
        for part in parts:
            for piece in rows.pieces(np.ascontiguousarray(part)):
                file.write(piece.data)
