"""Which of a log's columns hold which field. Where that is in doubt, the user is asked."""

from collections.abc import Mapping, Sequence

from jaxrl_fa._config import checks
from jaxrl_fa.logged import names

Columns = Mapping[str, str | Sequence[str] | None]
"""For any field, the name of its column, a list of names, or None if the log has none."""

Found = dict[str, list[str]]

_TIMES = {"prev", "previous", "old", "before", "after"}


def find(header: Sequence[str], columns: Columns) -> Found:
    """The columns of each field that the log has. Those named in `columns` come first."""
    given = {field: _named(field, header, columns[field]) for field in columns}
    found = dict(given)
    for field in (*names.VECTORS, *names.SCALARS):
        if field not in given:
            found[field] = _recognised(field, _unused(header, given))
    for field in names.VECTORS:
        if f"next_{field}" not in given:
            found[f"next_{field}"] = _next_forms(field, found, _unused(header, found), given)
    _check_unused(_unused(header, found), found, given)
    _check_enough(header, found, given)
    return {field: found[field] for field in names.FIELDS if found[field]}


def listed(columns: Columns) -> list[str]:
    """Every name in a `columns` argument."""
    return [name for field in columns for name in _as_list(field, columns[field])]


def _as_list(field: str, value: str | Sequence[str] | None) -> list[str]:
    if field not in names.FIELDS:
        raise checks.unknown("field", field, names.FIELDS)
    wanted = [] if value is None else value if isinstance(value, list | tuple) else [value]
    if len(wanted) > 1 and field in names.SCALARS and field != "episode":
        raise checks.InputError(f"{field} is one column, not {value}")
    return [str(name) for name in wanted]


def _named(field: str, header: Sequence[str], value: str | Sequence[str] | None) -> list[str]:
    found = []
    for name in _as_list(field, value):
        matches = [column for column in header if column == name]
        matches = matches or [each for each in header if names.plain(each) == names.plain(name)]
        if not matches:
            raise checks.unknown("column", name, header)
        if len(matches) > 1:
            raise checks.InputError(f"the columns {matches} could each be {name!r}; rename one")
        found += matches
    return found


def _unused(header: Sequence[str], found: Found) -> list[str]:
    used = {column for each in found.values() for column in each}
    return [column for column in header if column not in used]


def _ask(problem: str, field: str, answer: object) -> checks.InputError:
    return checks.InputError(f"{problem}; say which, as in columns={ {field: answer}!r}")


def _recognised(field: str, header: list[str]) -> list[str]:
    found = [(column, names.parse(column)) for column in header]
    found = [(column, name) for column, name in found if name.field == field and not name.is_next]
    # The parts of one vector share a stem, and are all numbered or all named.
    kinds = {(n.stem, bool(n.suffix), "".join(n.suffix).isdecimal()) for _, n in found}
    if len(kinds) > 1 or len({name.suffix for _, name in found}) < len(found):
        rivals = [column for column, _ in found]
        raise _ask(f"the columns {rivals} could each be the {field}", field, rivals[0])
    groups: dict[tuple[str, ...], int] = {}

    def order(item: tuple[str, names.Name]) -> tuple[int, list[int]]:
        """Names in the order of the file, and numbers in their own."""
        label = tuple(word for word in item[1].suffix if not word.isdecimal())
        numbers = [int(word) for word in item[1].suffix if word.isdecimal()]
        return groups.setdefault(label, len(groups)), numbers

    return [column for column, _ in sorted(found, key=order)]


def _next_forms(field: str, found: Found, unused: list[str], given: Found) -> list[str]:
    """The next form of each of a field's columns, in the same order."""
    later = [(column, name) for column in unused if (name := names.parse(column)).is_next]
    wanted = [names.parse(column).quantity for column in found[field]]
    paired = [[column for column, name in later if name.quantity == each] for each in wanted]
    partners = [column for each in paired for column in each]
    strays = [column for column, name in later if name.field == field and column not in partners]
    if not partners and not strays:
        return []
    if not partners and len(strays) == len(wanted) == 1:
        return strays
    if partners and all(len(each) == 1 for each in paired) and (field in given or not strays):
        return partners
    problem = (
        f"the columns {partners + strays} do not pair up with those of {field}, {found[field]}"
    )
    raise _ask(problem, f"next_{field}", partners + strays)


def _check_unused(unused: list[str], found: Found, given: Found) -> None:
    """Refuse to pass over a column that looks like a field, or a part of one, that is lacking."""
    for column in (*unused, *found["obs"]) if "obs" not in given else ():
        parts = names.words(column)
        if _TIMES & {*parts} and {*parts} & {*names.VECTORS["obs"].split()}:
            problem = f"the column {column!r} leaves it unclear which observation comes first"
            raise checks.InputError(f"{problem}; name both 'obs' and 'next_obs' in columns=")
    for field in names.FIELDS:
        if field == "done" and found["terminated"] and found["truncated"]:
            continue
        in_parts = field in names.VECTORS and any(names.parse(c).suffix for c in found[field])
        if field in given or (found[field] and not in_parts):
            continue
        for column in unused:
            name = names.parse(column)
            if name.field or (in_parts and not name.suffix) or not names.resembles(column, field):
                continue
            raise checks.InputError(
                f"is the column {column!r} meant for {field}? If so, pass columns="
                f"{ {field: [*found[field], column] if in_parts else column}!r}; "
                f"if not, columns={ {field: found[field] or None}!r}"
            )


def _check_enough(header: Sequence[str], found: Found, given: Found) -> None:
    for field in ("obs", "reward"):
        if not found[field]:
            raise _ask(f"no column among {list(header)} is the {field}", field, "...")
    for field in names.VECTORS:
        if len(found[f"next_{field}"]) not in (0, len(found[field])):
            raise checks.InputError(f"{field} and next_{field} need the same number of columns")
    if found["terminated"] or "terminated" in given:
        return
    if found["done"] and not found["truncated"]:
        done = found["done"][0]
        raise checks.InputError(
            f"the column {done!r} could mark true ends or time limits; pass "
            f'columns={{"terminated": "{done}"}} or columns={{"truncated": "{done}"}}'
        )
    if not any(names.parse(c).field == "done" for c in found["truncated"]) and not found["done"]:
        raise checks.InputError(
            f"no column among {list(header)} says which steps terminated; pass "
            'columns={"terminated": "..."}, or columns={"terminated": None} if none did'
        )
