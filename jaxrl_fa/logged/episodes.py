"""Where a table's episodes end, and which row follows which."""

import numpy as np
import pandas as pd

from jaxrl_fa._config import checks
from jaxrl_fa.logged import arrays


class Runs:
    """The runs of equal labels in an `episode` column, kept as a flag a row and a hash a run."""

    def __init__(self) -> None:
        self.starts = bytearray()
        self.labels = bytearray()
        self.last: np.uint64 | None = None

    def append(self, labels: np.ndarray) -> None:
        """Add rows, each with one label or several."""
        frame = pd.DataFrame(labels.reshape(len(labels), -1))
        hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
        starts = np.append(hashes[0] != self.last, hashes[1:] != hashes[:-1])
        self.starts += starts.data
        self.labels += hashes[starts].data
        self.last = hashes[-1]

    def truncate(self, log: dict[str, np.ndarray], place: arrays.Place) -> None:
        """Mark the rows after which the label changes without a flag."""
        if not self.starts:
            return
        starts = np.frombuffer(self.starts, bool)
        cut = starts[1:] & ~(log["terminated"] | log["truncated"])[:-1]
        if not cut.any():
            return
        log["truncated"][:-1] |= cut
        # A label may come back after its episode has ended, as when two logs are joined.
        labels = np.frombuffer(self.labels, np.uint64)
        unfinished = np.append(cut[starts[1:]], False)
        order = np.argsort(labels, kind="stable")
        resumed = order[1:][unfinished[order[:-1]] & (np.diff(labels[order]) == 0)]
        if resumed.size:
            raise checks.InputError(
                f"{place(int(np.flatnonzero(starts)[resumed.min()]), 0)}: this episode goes on after "
                "rows of another; sort interleaved episodes so that each one's rows are together, "
                "or name every column that tells them apart, as in "
                'columns={"episode": ["run", "episode"]}'
            )


def take_successors(log: dict[str, np.ndarray]) -> None:
    """Add `next_obs` from the row below, and drop the rows whose successor was not logged."""
    obs, terminated = log["obs"], log["terminated"]
    log["truncated"][-1] |= ~terminated[-1]
    lost = log["truncated"] & ~terminated
    if lost.all():
        raise checks.InputError(
            "no row has a successor: the log needs next observations, or two rows of one episode"
        )
    log["truncated"][:-1] |= lost[1:] & ~terminated[:-1]
    log["next_obs"] = np.roll(obs, -1, axis=0)
    np.copyto(log["next_obs"], obs, where=terminated.reshape(-1, *[1] * (obs.ndim - 1)))
    del obs  # so that each field is freed as the shorter one replaces it
    if lost.any():
        for field in log:
            log[field] = log[field][~lost]
