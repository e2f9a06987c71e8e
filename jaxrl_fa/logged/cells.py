"""From the text of a CSV file's cells to numbers."""

import re
from collections.abc import Callable
from decimal import Decimal

import numpy as np
import pandas as pd

from jaxrl_fa._config import checks
from jaxrl_fa.logged import arrays

_MISSING = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
# Spreadsheets write TRUE and FALSE in their user's language.
_WORDS = {
    **dict.fromkeys(_MISSING, "nan"),
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"), "1"),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), "0"),
}
_FLAG_WORDS = {**_WORDS, "yes": "1", "y": "1", "t": "1", "no": "0", "n": "0", "f": "0"}

_THOUSANDS = re.compile(r"\s*[+\-−]?[1-9]\d{0,2}[.,]\d{3}\s*")
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'’\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_ASK = 'name the decimal mark with decimal="." or decimal=","'


def labels(cells: np.ndarray, place: arrays.Place) -> np.ndarray:
    """Names of episodes, in which 7, " 7" and 7.0 are the same."""
    codes, texts = pd.factorize(cells.ravel())
    texts = [re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", " ".join(text.split())) for text in texts]
    missing = np.array([text.casefold() in _MISSING for text in texts])
    arrays.refuse(missing[codes].reshape(cells.shape), cells, place, arrays.MISSING)
    return np.array(texts, object)[codes].reshape(cells.shape)


class Numbers:
    """Reads the cells of one file, all of which must have the same decimal mark."""

    def __init__(self, decimal: str | None, separator: str) -> None:
        self.decimal = decimal
        self.first: dict[str, Callable[[], str]] = {}  # where each mark first appears
        self.proven = {"."} if separator == "," else set()  # marks that cannot group thousands

    def parse(self, cells: np.ndarray, place: arrays.Place, flag: bool) -> tuple[np.ndarray, bool]:
        """float64 values, with NaN for missing ones, and whether all are written as integers."""
        texts = cells.ravel().tolist()
        joined = "\0".join(texts)
        if not self.decimal:
            self._note_marks(cells, joined, place)
        try:
            if "_" in joined or (self.decimal and {".": ",", ",": "."}[self.decimal] in joined):
                raise ValueError  # float() would read 1_2 as 12, and 1.234 as a fraction
            texts = joined.replace(",", ".").split("\0") if "," in joined else texts
            values = np.array(texts, float).reshape(cells.size)
        except ValueError:
            codes, distinct = pd.factorize(cells.ravel())
            cleaned = np.array([self._clean(text, flag) for text in distinct], object)
            unread = pd.isna(cleaned)[codes].reshape(cells.shape)
            arrays.refuse(unread, cells, place, self._problem(cells.flat[unread.argmax()], flag))
            texts, joined = cleaned[codes], "".join(cleaned)
            values = cleaned.astype(float)[codes]
        if arrays.default_float() == np.float32:
            _break_ties(values, texts)
        return values.reshape(cells.shape), not any(sign in joined for sign in ".,eE")

    def finish(self) -> None:
        """Refuse a file in which every mark could be grouping thousands."""
        if doubtful := self.first.keys() - self.proven:
            cell = self.first[doubtful.pop()]()
            raise checks.InputError(f"{cell} could be a fraction or thousands; {_ASK}")

    def _note_marks(self, cells: np.ndarray, joined: str, place: arrays.Place) -> None:
        for mark in ".,":
            if mark not in joined or (mark in self.first and mark in self.proven):
                continue
            has_mark = np.array(
                [mark in text and bool(re.search(r"\d", text)) for text in cells.flat]
            )
            marked = cells.ravel()[has_mark]
            if marked.size and mark not in self.first:
                self.first[mark] = _later(has_mark.reshape(cells.shape), place, marked[0])
            if not all(map(_THOUSANDS.fullmatch, marked)):
                self.proven.add(mark)
        if len(self.first) == 2:
            both = " and ".join(dict.fromkeys(cell() for cell in self.first.values()))
            raise checks.InputError(f"numbers have both points and commas, at {both}; {_ASK}")

    def _clean(self, text: str, flag: bool) -> str | None:
        """A cell as `float` takes it, or None if it is no number."""
        text = text.strip().casefold().replace("−", "-")
        text = (_FLAG_WORDS if flag else _WORDS).get(text, text)
        mark = self.decimal or ("," if "," in text else ".")
        if self.decimal and _GROUPED[mark].fullmatch(text):
            text = re.sub(rf"[^\d+\-{mark}]", "", text)
        try:
            float(number := text.replace(mark, "."))
        except ValueError:
            return None
        return None if "_" in text or (mark == "," and "." in text) else number

    def _problem(self, text: str, flag: bool) -> str:
        if flag:
            return "{!r} is neither true nor false"
        if self.decimal:
            return f"{{!r}} is not a number with decimal={self.decimal!r}"
        if any(pattern.fullmatch(text.strip()) for pattern in _GROUPED.values()):
            return f"{{!r}} seems to group thousands; {_ASK}"
        return "{!r} is not a number"


def _later(marked: np.ndarray, place: arrays.Place, text: str) -> Callable[[], str]:
    """Names a cell only on demand, since finding its line means reading the file again."""
    return lambda: f"{arrays.first(marked, place)}: {text!r}"


def _break_ties(values: np.ndarray, texts: list[str] | np.ndarray) -> None:
    """Nudge toward its text a float64 that fell just between two float32s, as 7.038531e-26 does."""
    for i in np.flatnonzero(values.view(np.uint64) & (2**29 - 1) == 2**28):
        if side := Decimal(texts[i]).compare(Decimal(values[i])):
            values[i] = np.nextafter(values[i], float(side) * np.inf)
