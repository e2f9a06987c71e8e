"""A study as a paper's table."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from jaxrl_fa._config import checks
from jaxrl_fa.analysis import labels
from jaxrl_fa.analysis.intervals import confidence_interval
from jaxrl_fa.analysis.study import Study, Sweeps, as_study
from jaxrl_fa.analysis.tuning import WAYS, Tuned, tuned

_TEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # after \\ they would be arguments
    **{character: f"${character}$" for character in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "†": r"$^\dagger$",
    "λ": r"$\lambda$",
    "Λ": r"$\Lambda$",
    "ε": r"$\varepsilon$",
}
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)|CAPITAL LETTER (?=GAM|DEL|THE|XI|PI|SIG|PHI|PSI|OME))(\w+)"
)


class Cell(NamedTuple):
    """One learner's score on one task."""

    text: str
    is_bold: bool = False


class Sheet(NamedTuple):
    """A table in no format yet. Its first row and its first column are headings."""

    rows: list[list[Cell]]
    caption: str


def table(
    study: Sweeps,
    format: str = "markdown",
    *,
    tune: str = "per_env",
    variable: str | None = None,
    last: float | None = None,
    minimize: bool | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
    level: float = 0.95,
) -> str:
    """Each learner's mean score on each task at its best setting, with a caption that gives the method.

    A score is bold only if Welch's test finds it better than every other on its task. A dagger marks
    a best setting on the edge of its grid.

    Args:
        study: what `fa.study` returns, or a dict from (learner, environment) to a sweep's results.
        format: "markdown", or "latex" for a `table` environment that needs no package.
        tune: this and the next four are as for `tuned`.
        variable: what to score.
        last: the fraction of each run to score.
        minimize: whether lower is better.
        bounds: for each task, the scores that become 0 and 1 when tuning across them.
        level: the confidence of the intervals and of the tests.

    Returns:
        The text.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> study = fa.study({"SARSA": sarsa}, ["PuddleWorld"], seeds=2, steps=20)
        >>> print(fa.analysis.table(study, "latex").splitlines()[0])
        \\begin{table}
    """
    write = {"markdown": _markdown, "latex": _latex}[
        checks.one_of("markdown", "latex")("format", format)
    ]
    study = as_study(study, variable=variable, last=last, minimize=minimize, bounds=bounds)
    return write(sheet(study, tune, level))


def sheet(study: Study, tune: str, level: float = 0.95) -> Sheet:
    """The cells of `table`."""
    tune = checks.one_of(*WAYS)("tune", tune)
    best = tuned(study, tune=tune)
    tasks = list(dict.fromkeys(task for _, task in best))

    def cell(learner: str, task: str) -> Cell:
        if (own := best.get((learner, task))) is None:
            return Cell("not run")
        if own.setting is None or own.scores.isnull().any():
            return Cell(labels.failures(own.results) or "no setting has a score everywhere")
        rivals = [x for (other, name), x in best.items() if name == task and other != learner]
        text = labels.estimate(confidence_interval(own.scores, level)).replace("-", "−")
        is_best = bool(rivals) and all(_is_better(own, rival, level) for rival in rivals)
        return Cell(text + ("†" if own.on_edge else ""), is_best)

    rows = [[Cell(str(each)), *(cell(each, task) for task in tasks)] for each in study.learners]
    headings = [Cell("Learner"), *(Cell(str(task)) for task in tasks)]
    return Sheet([headings, *rows], _caption(list(best.values()), study.scoring.last, tune, level))


def _is_better(own: Tuned, rival: Tuned, level: float) -> bool:
    a, b = own.scores.values, rival.scores.values
    if rival.setting is None or np.isnan(b).any() or min(len(a), len(b)) < 2:
        return False
    gain, variances = (
        (b.mean() - a.mean()) * (1 if own.minimize else -1),
        (a.var(ddof=1), b.var(ddof=1)),
    )
    if not any(variances):
        return bool(gain > 0)
    summaries = a.mean(), variances[0] ** 0.5, len(a), b.mean(), variances[1] ** 0.5, len(b)
    test = scipy.stats.ttest_ind_from_stats(*summaries, equal_var=False)
    return bool(gain > 0 and test.pvalue < 1 - level)


def _caption(cells: list[Tuned], last: float, tune: str, level: float) -> str:
    names = " or ".join(dict.fromkeys(str(each.scores.name).replace("_", " ") for each in cells))
    part = "the whole run" if last == 1 else f"the last {100 * last:g}% of the run"
    counts = " or ".join(map(str, sorted({each.scores.size for each in cells})))
    sentences = [
        f"Mean {names} over {part}, and its {100 * level:g}% interval over {counts} seeds."
    ]
    if any(each.seeds != "all" for each in cells):
        how = "for each task" if tune == "per_env" else "once for all tasks"
        has_others = all(each.scores.size > 1 or each.seeds != "held out" for each in cells)
        sentences.append(
            f"Settings were chosen {how}" + (", on other seeds." if has_others else ".")
        )
    sentences.append("Bold: better than every other on its task, by Welch's test.")
    if any(each.on_edge for each in cells):
        sentences.append("†: a best value is on the edge of its grid.")
    return " ".join(sentences)


def _markdown(sheet: Sheet) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))

    rows = [
        [f"**{escaped(x.text)}**" if x.is_bold else escaped(x.text) for x in row]
        for row in sheet.rows
    ]
    rows.insert(1, [":--", *["--:"] * (len(rows[0]) - 1)])
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", escaped(sheet.caption), ""])


def _latex(sheet: Sheet) -> str:
    headings, *rows = (
        " & ".join(
            rf"{{\bfseries\boldmath {_tex(x.text)}}}" if x.is_bold else _tex(x.text) for x in row
        )
        + r" \\"
        for row in sheet.rows
    )
    columns = "l" + "r" * (len(sheet.rows[0]) - 1)
    start = (
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_tex(sheet.caption)}}}",
        r"\smallskip",
        rf"\begin{{tabular}}{{{columns}}}",
    )
    body = r"\hline", headings, r"\hline", *rows, r"\hline"
    return "\n".join([*start, *body, r"\end{tabular}", r"\end{table}", ""])


def _tex(text: str) -> str:
    def one(character: str) -> str:
        if character not in _TEX and (greek := _GREEK.fullmatch(unicodedata.name(character, ""))):
            return f"$\\{greek[1].lower() if character.islower() else greek[1].capitalize()}$"
        return _TEX.get(character, character)

    return "".join(map(one, " ".join(text.split())))
