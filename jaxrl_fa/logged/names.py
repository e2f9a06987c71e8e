"""What the name of a column says, however it is spelled."""

import difflib
import re
from typing import NamedTuple

SCALARS = {
    "reward": "reward rewards rew",
    "terminated": "terminated terminateds termination terminations terminal terminals "
    "isterminal isterminated",
    "truncated": "truncated truncateds truncation truncations timeout timeouts istruncated "
    "timelimittruncated",
    "done": "done dones isdone",
    "episode": "episode episodes episodeid episodeids episodeindex episodeidx episodenumber "
    "episodenum episodeno ep trajectory trajectoryid trajid",
    "probability": "probability probabilities prob probs actionprobability actionprobabilities "
    "actionprob actionprobs propensity propensities propensityscore pscore behaviourprobability "
    "behaviorprobability behaviourprob behaviorprob",
    "discount": "discount discounts",
    "ratio": "ratio ratios importanceratio",
}
VECTORS = {"obs": "obs observation observations state states", "action": "action actions"}
FIELDS = (*VECTORS, "next_obs", "next_action", *SCALARS)

HINTS = {
    "truncated": r"trunc|timed?out|timelimit|cutoff",
    "discount": r"discount(?!ed)",
    "episode": r"^(env|worker|actor|game|run)(id|idx|index)$|^(rollout|trial|traj)(id)?$",
    "next_obs": r"^(s|o|sp|successor)next$|^next[so]?$|successor",
}
"""Names that may be a field's, though they are too far from it to be taken without asking."""


class Name(NamedTuple):
    """A name taken apart: "Next Obs[1]" is the field "obs", `is_next`, with the suffix ("1",)."""

    field: str | None
    is_next: bool
    stem: str
    suffix: tuple[str, ...]

    @property
    def quantity(self) -> tuple[str, ...]:
        """What a column and its next form have in common."""
        return (self.field or self.stem, *self.suffix)


def words(name: str) -> list[str]:
    """The words and numbers of a name, in lower case, with "next" for each way to say it."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    name = re.sub(r"(?<![a-z])t\s*[+p]\s*1(?!\d)", " t next ", name)
    name = re.sub(r"(?<=\w)['′’]\s*$|^next(?=obs|state|action)", " next ", name)
    found = re.findall(r"[^\W\d_]+|\d+", name)
    return ["next" if word in ("prime", "new") else word for word in found]


def plain(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    return "".join(words(name))


def parse(name: str) -> Name:
    """The field that a name stands for, if any, and its parts."""
    parts = words(name)
    for field, spellings in SCALARS.items():
        if "".join(parts) in spellings.split():
            return Name(field, False, "".join(parts), ())
    if is_next := "next" in parts:
        parts.remove("next")
    stem, *suffix = parts or [""]
    vector = next((field for field in VECTORS if stem in VECTORS[field].split()), None)
    return Name(vector, is_next, stem, tuple(suffix))


def is_close(word: str, spellings: str) -> bool:
    """Whether a word looks like a slip of the hand for one of some spellings."""
    known = spellings.split()
    swapped = any(sorted(word) == sorted(spelling) for spelling in known if len(spelling) > 2)
    return swapped or bool(difflib.get_close_matches(word, known, cutoff=0.8))


def resembles(name: str, field: str) -> bool:
    """Whether a column that was not recognised may have been meant as `field`."""
    if field in HINTS and re.search(HINTS[field], plain(name)):
        return True
    if field in SCALARS:
        return is_close(plain(name), SCALARS[field])
    first, *rest = words(name) or [""]
    if field in VECTORS:
        return is_close(first, VECTORS[field])
    vector = VECTORS[field.removeprefix("next_")]
    return bool(rest) and (first == "nxt" or is_close(first, "next")) and is_close(rest[0], vector)
