"""Logs in NumPy's `.npz` files."""

from pathlib import Path

import numpy as np
import pandas as pd

from jaxrl_fa._config import checks
from jaxrl_fa.logged import arrays, names, table
from jaxrl_fa.logged.columns import Columns, find
from jaxrl_fa.transition import Transition


def read(path: Path, columns: Columns) -> Transition:
    """The transitions in a file. Arrays that are no field's are never loaded."""
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw, allow_pickle=False) as file:
            found = find(file.files, columns)
            stored = {key: np.asarray(file[key]) for keys in found.values() for key in keys}
    except (checks.InputError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except (
        Exception
    ) as error:  # zip, each of its compressors and NumPy have their own types for damage
        raise checks.InputError(
            f"not a whole NPZ file of plain arrays, and pickles are never loaded ({error})"
        ) from None
    shapes = {key: array.shape for key, array in stored.items()}
    if len({shape[:1] for shape in shapes.values()}) > 1 or () in shapes.values():
        raise checks.InputError(f"the arrays must have equal lengths, but have the shapes {shapes}")
    if not all(array.size for array in stored.values()):
        raise checks.InputError(f"the log has no rows: its arrays have the shapes {shapes}")

    def locate(field: str, row: int, position: int) -> str:
        keys = found[field]
        if len(keys) > 1:
            return f"{keys[position]}[{row}]"
        index = (row, *np.unravel_index(position, shapes[keys[0]][1:]))
        return f"{keys[0]}[{', '.join(map(str, index))}]"

    values = {field: _joined(field, {k: stored[k] for k in found[field]}) for field in found}
    for field in names.VECTORS:
        if values.get(f"next_{field}", now := values.get(field, np.empty(0))).shape != now.shape:
            raise checks.InputError(f"{field} and next_{field} differ in shape: {shapes}")
    if "episode" in values:
        labels, place = values["episode"], table.place_in(locate, "episode", 0)
        arrays.refuse(pd.isna(labels), labels, place, arrays.MISSING)
    floats = {field for field in values if values[field].dtype.kind == "f"}
    return table.to_transition([table.Chunk(values, floats)], locate)


def _joined(field: str, stored: dict[str, np.ndarray]) -> np.ndarray:
    """A field's one array, or its several as the columns of one."""
    parts = []
    for key, array in stored.items():
        if field in names.SCALARS or len(stored) > 1:
            if array.size != len(array):
                raise checks.InputError(
                    f"{key} must be one value a row, not of shape {array.shape}"
                )
            array = array.reshape(-1)
        parts.append(array if field == "episode" else arrays.numeric(array, key))
    return parts[0] if len(parts) == 1 else np.stack(parts, axis=1)
