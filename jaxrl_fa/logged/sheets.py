"""The layout of a CSV file: its separator, its header, and its rows as text."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from jaxrl_fa._config import checks
from jaxrl_fa.logged import names

CHUNK_CELLS = 100_000
HEADER_WITHIN = 50

_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?|true|false", re.IGNORECASE)
_SUMMARY = re.compile(r"\s*(grand )?(totals?|sum|average|mean)\W*", re.IGNORECASE)

Record = tuple[int, list[str]]


def _records(file: IO[str], separator: str) -> Iterator[Record]:
    """Each row that is not empty, with the line it starts on, which pandas does not tell."""
    reader, line = csv.reader(file, delimiter=separator, skipinitialspace=True), 1
    for row in reader:
        if "".join(row).strip():
            yield line, [cell.strip() for cell in row]
        line = reader.line_num + 1


class Sheet:
    """A file, whose header is the early row with the most known names under any separator."""

    def __init__(self, path: Path, encoding: str, given: list[str]) -> None:
        self.open = lambda: path.open(encoding=encoding, newline="")
        known = {names.plain(name) for name in given}

        def score(row: list[str]) -> int:
            texts = (cell for cell in row if cell in given or not _NUMBER.fullmatch(cell))
            return sum(names.plain(t) in known or bool(names.parse(t).field) for t in texts)

        tops = {separator: self._top(separator) for separator in ",;\t|"}
        scores = {(s, i): score(row) for s, top in tops.items() for i, (_, row) in enumerate(top)}
        if not scores:
            raise checks.InputError("the file is empty")
        self.separator, self.above = max(scores, key=lambda at: scores[at])
        top = tops[self.separator]
        self.header = top[self.above][1]
        if not any(scores.values()):
            raise checks.InputError(
                f"no row names the columns, such as obs and reward; row {top[0][0]} has "
                f"{self.header[:8]}. Add a header, or give its names in columns="
            )
        for line, row in top[: self.above]:
            if sum(bool(_NUMBER.fullmatch(cell)) for cell in row) > max(2, len(row) / 2):
                raise checks.InputError(f"row {line} is data, but is above the header")
        self.named = max(i for i, name in enumerate(self.header) if name) + 1
        # One to spare, so that a cell too many shows; pandas does not always report it.
        self.width = max(len(row) for _, row in top[self.above :]) + 1

    def _top(self, separator: str) -> list[Record]:
        with self.open() as file:
            return list(itertools.islice(_records(file, separator), HEADER_WITHIN))

    def _body(self, file: IO[str]) -> Iterator[Record]:
        """The rows below the header. The file is left at the first of them."""
        records = _records(file, self.separator)
        next(itertools.islice(records, self.above, None))
        return records

    def line(self, row: int) -> int:
        """The line on which a row of the log starts. This reads the file again, up to there."""
        with self.open() as file:
            return next(itertools.islice(self._body(file), row, None))[0]

    def blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """Rows of text, a few at a time, each block with the number of rows before it."""
        start, last = 0, ""
        with self.open() as file:
            self._body(file)
            try:
                for frame in pd.read_csv(
                    file,
                    sep=self.separator,
                    names=range(self.width),
                    dtype=object,
                    na_filter=False,
                    skipinitialspace=True,
                    chunksize=max(CHUNK_CELLS // self.width, 1),
                ):
                    rows = frame.to_numpy()
                    if not _is_empty(rows[:, self.named :]).all():
                        raise pd.errors.ParserError
                    if len(rows := rows[~_is_empty(rows)]):
                        last = next(cell for cell in rows[-1] if cell.strip())
                        yield start, rows
                    start += len(rows)
            except pd.errors.ParserError:
                raise self._misshapen() from None
        if _SUMMARY.fullmatch(last):
            raise checks.InputError(
                f"row {self.line(start - 1)} is {last!r}, not a step; delete it"
            )

    def _misshapen(self) -> checks.InputError:
        line = 0
        with self.open() as file:
            for line, row in self._body(file):
                if any(row[self.named :]) or len(row) > self.width:
                    return checks.InputError(
                        f"row {line} has {len(row)} cells, but the header names {self.named}; "
                        f"quote any cell that holds a {self.separator!r}"
                    )
        return checks.InputError(f"row {line} opens a quote that is never closed")


def _is_empty(rows: np.ndarray) -> np.ndarray:
    empty = np.ones(len(rows), bool)
    for column in rows.T:
        empty[empty] = [not cell.strip() for cell in column[empty]]
    return empty
