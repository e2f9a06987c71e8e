"""Reading the checkpoints of format 1: a folder of orbax shards, with an index and checksums."""

import json
import zlib
from pathlib import Path
from typing import Any

import jax
import numpy as np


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


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp  # it takes a second to import, and nothing else needs it

    me = jax.process_index()  # each process reads alone, without waiting for the others
    alone = ocp.options.MultiprocessingOptions(me, {me}, f"process{me}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
