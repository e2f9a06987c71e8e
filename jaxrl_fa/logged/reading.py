"""The one way in: `read` picks the format, and puts the log's name on every error."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrl_fa._config import checks
from jaxrl_fa.logged import csv_files, minari_datasets, npz_files
from jaxrl_fa.logged.columns import Columns
from jaxrl_fa.transition import Transition

if TYPE_CHECKING:
    from minari import MinariDataset


def read(
    source: "str | os.PathLike[str] | MinariDataset",
    *,
    columns: Columns | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Transition:
    """A log as one `Transition` of NumPy arrays, with a leading axis in the log's order.

    Columns are found by name. With no next observation among them, a row's successor is the next
    row of its episode, so the last row of an episode that did not terminate is only a successor.

    Args:
        source: a CSV or `.npz` file, or a Minari dataset that is on this disk: the object, its
            folder, or "minari/<dataset id>".
        columns: for any field, the name of its column, a list of names, or None if there is none.
        decimal: a CSV file's decimal mark, "." or ",". The other one may then group thousands.
            By default the file's numbers must show which it is.
        encoding: a CSV file's text encoding.

    Returns:
        `obs`, `reward`, `next_obs`, `terminated` and `truncated`; and, if the log has them,
        `action`, `next_action`, `discount`, `ratio` and `extras["probability"]`.

    Raises:
        InputError: something is missing, damaged or ambiguous. The message says where.

    Examples:
        >>> import pathlib, jaxrl_fa as fa
        >>> rows = ["State;Profit;Terminated", "0;0,5;FALSE", "1;2;TRUE"]
        >>> _ = pathlib.Path("log.csv").write_text("\\n".join(rows))
        >>> data = fa.logged.read("log.csv", columns={"reward": "Profit"})
        >>> data.obs.tolist(), data.reward.tolist(), data.next_obs.tolist()
        ([0, 1], [0.5, 2.0], [1, 1])
    """
    if decimal not in (None, ".", ","):
        raise checks.InputError(f"decimal must be '.' or ',', not {decimal!r}")
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    try:
        if path is None or path.is_dir() or (path.parts[:1] == ("minari",) and not path.suffix):
            if columns:
                raise checks.InputError("columns= is for CSV and NPZ files")
            return minari_datasets.read(path or source)
        if path.suffix.lower() == ".npz":
            return npz_files.read(path, columns or {})
        return csv_files.read(path, columns or {}, decimal, encoding)
    except (checks.InputError, OSError) as error:
        name = str(path) if path else getattr(source, "id", type(source).__name__)
        raise checks.InputError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
