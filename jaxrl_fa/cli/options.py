"""The flags of `jaxrl-fa train`: those below, and one for each field of the learner's config."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import tyro

from jaxrl_fa import _catalogue as catalogue
from jaxrl_fa import schedules
from jaxrl_fa._config import checks
from jaxrl_fa._config.settings import fields_of
from jaxrl_fa.cli import configs
from jaxrl_fa.cli.saved import Pairs

Values = Annotated[tuple[str, ...], tyro.conf.arg(metavar="X [X ...]", help_behavior_hint="")]

STEPS = 100_000
"""The length of a run if none is given."""

_SCHEDULES: dict[str, Any] = {
    "linear": schedules.Linear,
    "exponential": schedules.Exponential,
    "inverse-time": schedules.InverseTime,
}


@dataclasses.dataclass(frozen=True)
class Options:
    """Run a learner over seeds and settings.

    Several values for a setting make a grid. A schedule is written like linear:1,0.05,10000.
    Settings that are not given suit the environment.

    Attributes:
        learner: See `jaxrl-fa list`, or give your own as module:name. Put it before
            --help to see its settings too.
        env: By default CartPole-v1 for control and RandomWalk1000 for prediction. It may be
            gymnasium/NAME, or module:function. With --data, it is only for measuring on.
        env_option: Options of the environment, such as gravity=1.6. Several values make a grid.
        data: Learn from this log: a CSV or NPZ file, or a Minari dataset.
        columns: With --data, the columns of any field, such as obs=x,v reward=profit.
        num_actions: With --data, if some action is not in the log.
        epochs: With --data, the passes over it; 1 by default.
        seeds: How many seeds, or a list of them such as 0,1,2 or 100-115.
        steps: Transitions in each run; 100,000 if --episodes is not given either.
        episodes: Episodes in each run.
        budget: The steps that a preset's schedules are scaled to; by default, --steps. To make a
            saved run longer, give its first --steps here.
        points: With --steps, the points on the learning curve.
        out: A folder for results.nc, a plot and checkpoints. The same command resumes there.
        start: A finished folder of this learner, whose runs these go on from.
        max_steps: The time limit of an episode, or none.
        protocol: For MinAtar, published or gymnax. For Atari, sticky or nature.
        opponent: For TicTacToe, random or perfect.
        preset: For DQN: prioritised, noisy, c51, quantile or iqn. On Atari, also sticky, nature or short.
        approximator: table, tiles, fourier, radial, identity, encoded or network.
        tiles: Tiles across each dimension.
        tilings: Tilings.
        basis_order: The order of a Fourier basis.
        hidden: The widths of a network's layers, such as 64,64.
        dueling: Whether a network has a dueling head: true or false.
        noisy: Whether a network has noisy layers: true or false.
        candidates: For continuous actions, how many to choose among along each dimension.
        policy: For prediction, the probability of each action, such as 0.3,0.7.
        behaviour: For off-policy prediction, the same for the policy that acts.
        greedy_episodes: Evaluate the greedy policy over this many episodes at each point.
        device: cpu, gpu or tpu. By default, whichever should be faster.
        distributed: Share the runs among all processes of a Slurm or MPI job.
    """

    learner: tyro.conf.Positional[str]
    env: str | None = None
    env_option: Pairs = ()
    data: str | None = None
    columns: Values = ()
    num_actions: int | None = None
    epochs: Values = ()
    seeds: str = "10"
    steps: str | None = None
    episodes: str | None = None
    budget: str | None = None
    points: str | None = None
    out: Path | None = None
    start: Path | None = None
    max_steps: Annotated[str, tyro.conf.arg(help_behavior_hint="")] = ""
    protocol: str | None = None
    opponent: str | None = None
    preset: str | None = None
    approximator: str | None = None
    tiles: Values = ()
    tilings: Values = ()
    basis_order: Values = ()
    hidden: Values = ()
    dueling: Values = ()
    noisy: Values = ()
    candidates: int | None = None
    policy: str | None = None
    behaviour: str | None = None
    greedy_episodes: int | None = None
    device: str | None = None
    distributed: bool = False


def parse(argv: Sequence[str]) -> tuple[Options, dict[str, list[Any]]]:
    """The options, and the values given for each field of the learner's config."""
    names = {name.replace("-", "_"): name for name in catalogue.modules()}
    named = [word for word in argv if word.lower().replace("-", "_") in names]
    named = list(argv[:1]) if argv and not argv[0].startswith("-") else named
    fields = fields_of(configs.learner(named[0]).Config) if named else {}
    flags = [
        (name, Annotated[Values, tyro.conf.arg(help=field.help)], dataclasses.field(default=()))
        for name, field in fields.items()
        if field.help  # a field without help holds an object, which cannot be typed
    ]
    everything = dataclasses.make_dataclass("Options", flags, bases=(Options,), frozen=True)
    style = tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff
    description = (Options.__doc__ or "").partition("Attributes")[0]
    options: Any = tyro.cli(
        everything, args=argv, prog="jaxrl-fa train", description=description, config=style
    )
    return options, {
        name: list(map(value, getattr(options, name)))
        for name, *_ in flags
        if getattr(options, name) and not (options.data and name == "epochs")
    }


def value(text: str) -> Any:
    """A schedule, a list, or text for a config's own checks to read."""
    kind, colon, numbers = text.partition(":")
    if not colon:
        return text.split(",") if "," in text else text
    schedule = _SCHEDULES[checks.one_of(*_SCHEDULES)("schedule", kind)]
    try:
        return schedule(*numbers.split(","))
    except TypeError:
        raise checks.InputError(
            f"write this schedule as {kind}:{','.join(fields_of(schedule))}"
        ) from None


def literal(text: str) -> Any:
    """An option of an environment, which has no checks of its own to read text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    for kind in int, float:
        with contextlib.suppress(ValueError):
            return kind(text)
    if text.partition(":")[0].lower().replace("_", "-") in _SCHEDULES:
        return value(text)
    return list(map(literal, text.split(","))) if "," in text else text


def pairs(flag: str, groups: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """The values of each name, from words such as `gravity=1.6 9.8 length=1`."""
    found: dict[str, list[str]] = {}
    for words in groups:
        if words and "=" not in words[0]:
            raise checks.InputError(f"write {flag} as NAME=VALUE, not {words[0]}")
        for word in words:
            if "=" in word:
                name, _, word = word.partition("=")
            found.setdefault(name.replace("-", "_"), []).append(word)
    return found


def env_options(groups: Sequence[Sequence[str]]) -> dict[str, list[Any]]:
    """The values that `--env-option` gives each option."""
    return {name: list(map(literal, x)) for name, x in pairs("--env-option", groups).items()}


def columns(pairs: Sequence[str]) -> dict[str, Any]:
    """The names of the columns of each field."""
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise checks.InputError(f"write --columns as FIELD=COLUMN,COLUMN, not {wrong[0]}")
    split = (pair.partition("=") for pair in pairs)
    return {field: names.split(",") if "," in names else names for field, _, names in split}


def seeds(text: str) -> Any:
    """A count, a list such as 0,1,2, or a range with both ends such as 100-115."""
    first, dash, last = text.partition("-")
    if dash and first.isdigit():
        return range(int(first), checks.whole("the last seed", last) + 1)
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        raise checks.InputError(
            f"--seeds {text} could be a count or a list; write {text.replace(',', '')} for the "
            f"count, or '{text},' for the list"
        )
    return [seed for seed in text.split(",") if seed] if "," in text else text
