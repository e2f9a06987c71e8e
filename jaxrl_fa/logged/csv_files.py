"""Logs in CSV files, as programs and spreadsheets write them."""

import csv
from collections.abc import Iterator
from pathlib import Path

from jaxrl_fa._config import checks
from jaxrl_fa.logged import arrays, cells, table
from jaxrl_fa.logged.columns import Columns, Found, find, listed
from jaxrl_fa.logged.sheets import Sheet
from jaxrl_fa.transition import Transition


def read(path: Path, columns: Columns, decimal: str | None, encoding: str) -> Transition:
    """The transitions in a file."""
    try:
        "".encode(encoding)
    except LookupError:
        raise checks.InputError(f"unknown encoding {encoding!r}") from None
    try:
        sheet = Sheet(path, encoding, listed(columns))
        found = find([name for name in sheet.header if name], columns)

        def locate(field: str, row: int, position: int) -> str:
            return f"row {sheet.line(row)}, column {found[field][position]!r}"

        return table.to_transition(_chunks(sheet, found, decimal, locate), locate)
    except UnicodeError:
        raise checks.InputError(
            f"not {encoding} text; save it as CSV in UTF-8, or name its encoding, as in "
            'encoding="cp1252" or encoding="utf-16"'
        ) from None
    except csv.Error as error:
        raise checks.InputError(f"not CSV, or a quote is never closed ({error})") from None


def _chunks(
    sheet: Sheet, found: Found, decimal: str | None, locate: table.Locate
) -> Iterator[table.Chunk]:
    numbers = cells.Numbers(decimal, sheet.separator)
    indices = {field: [sheet.header.index(name) for name in found[field]] for field in found}
    for start, rows in sheet.blocks():
        chunk = table.Chunk({}, set())
        for field, index in indices.items():
            texts = rows[:, index[0] if len(index) == 1 else index]
            place = table.place_in(locate, field, start)
            if field == "episode":
                chunk.values[field] = cells.labels(texts, place)
                continue
            chunk.values[field], whole = numbers.parse(texts, place, field in arrays.FLAGS)
            if not whole:
                chunk.floats.add(field)
        yield chunk
    numbers.finish()
