"""Named arrays on disk, through orbax: written all or not at all, and checked when read."""

import json
import os
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

# orbax copies what it saves, so a replay buffer of many GB goes a shard at a time.
_SHARD_BYTES = 2**27

PARTIAL = ".partial"


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that a crash leaves the old one or the new one."""
    partial = path.with_name(path.name + PARTIAL)
    with partial.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def save(path: Path, arrays: Mapping[str, Sequence[np.ndarray]]) -> None:
    """Write a folder that `load` reads. Each array is given as parts to join along the first axis."""
    partial = path.with_name(path.name + PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    index: dict[str, Any] = {}
    shard: dict[str, np.ndarray] = {}
    shards = 0
    try:
        partial.mkdir()
        for name, parts in arrays.items():
            shape = sum(map(len, parts)), *parts[0].shape[1:]
            entry = index[name] = {"shape": shape, "dtype": parts[0].dtype.name, "pieces": []}
            for piece in _pieces(parts):
                if sum(x.nbytes for x in shard.values()) >= _SHARD_BYTES:
                    _checkpointer().save(partial.resolve() / str(shards), shard)
                    shard, shards = {}, shards + 1
                entry["pieces"].append(
                    (shards, str(len(shard)), zlib.crc32(piece.view(np.uint8).data))
                )
                shard[str(len(shard))] = piece
        _checkpointer().save(partial.resolve() / str(shards), shard)
        write_text(partial / "index.json", json.dumps(index))
    except (OSError, ValueError) as error:  # tensorstore reports a full disk as a ValueError
        shutil.rmtree(partial, ignore_errors=True)
        raise OSError(
            f"could not write {path}, though earlier checkpoints are whole: {error}"
        ) from error
    partial.rename(path)


def load(path: Path, prefix: str | tuple[str, ...] = "") -> dict[str, np.ndarray]:
    """The arrays whose names start with `prefix`. Damage raises an exception."""
    arrays, open_shard, shard = {}, None, {}
    for name, entry in json.loads((path / "index.json").read_text()).items():
        if not name.startswith(prefix):
            continue
        arrays[name] = np.zeros(entry["shape"], entry["dtype"])
        flat, filled = arrays[name].reshape(-1), 0
        for number, key, checksum in entry["pieces"]:
            if number != open_shard:
                open_shard, shard = number, _checkpointer().restore(path.resolve() / str(number))
            if (
                zlib.crc32(shard[key].view(np.uint8).data) != checksum
                or shard[key].dtype != flat.dtype
            ):
                raise ValueError(f"{name} does not match its checksum")
            flat[filled : (filled := filled + shard[key].size)] = shard[key]
        if filled != flat.size:
            raise ValueError(f"{name} is incomplete")
    return arrays


def _pieces(parts: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    if sum(part.nbytes for part in parts) < _SHARD_BYTES:
        parts = [np.concatenate(parts)]
    for part in parts:
        flat, length = part.reshape(-1), _SHARD_BYTES // part.itemsize
        yield from (flat[first : first + length] for first in range(0, flat.size, length))


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # it takes a second to import, and only saving needs it

    me = jax.process_index()  # each process saves its own runs, without waiting for the others
    alone = ocp.options.MultiprocessingOptions(me, {me}, f"process{me}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
