"""One run of a saved sweep, ready to act."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any, Generic, cast

import jax

from jaxrl_fa import envs, protocols
from jaxrl_fa._config import checks
from jaxrl_fa.agents import rebuilding
from jaxrl_fa.envs.base import Env, EnvLike
from jaxrl_fa.protocols import C, Controller, Learner, S
from jaxrl_fa.runner.planning import fields
from jaxrl_fa.runner.planning.grid import ENV, SETTING
from jaxrl_fa.runner.storage import probes, settings
from jaxrl_fa.runner.storage.saved import SavedRuns
from jaxrl_fa.transition import Obs


@dataclasses.dataclass(frozen=True, repr=False)
class Agent(Generic[C, S]):
    """What `fa.load_agent` gives.

    Attributes:
        learner: its learner.
        state: the learner's state, for `fa.evaluate`, plots or more updates.
        env: the environment that it learnt in.
        seed: the seed of its run.
        setting: the run's value of each field of the grid.

    Examples:
        >>> import jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa
        >>> _ = fa.sweep(sarsa, fa.presets.config(sarsa, "PuddleWorld"), "PuddleWorld", steps=9, out="runs/p")
        >>> fa.load_agent("runs/p")
        <Agent control.sarsa on PuddleWorld, seed=0>
    """

    learner: Learner[C, S]
    state: S
    env: Env
    seed: int
    setting: dict[str, object]

    def predict(self, obs: Obs) -> jax.Array:
        """The value of an observation, or of each action there."""
        return self.learner.predict(self.state, obs)

    def act(self, key: jax.Array, obs: Obs) -> jax.Array:
        """The learner's action, with the exploration that it had at the end of its run."""
        if not protocols.is_controller(self.learner):
            raise checks.InputError("a prediction learner has values, but no actions")
        return cast(Controller[C, S], self.learner).act(self.state, key, obs)

    def __repr__(self) -> str:
        run = ", ".join(f"{name}={x}" for name, x in (self.setting | {"seed": self.seed}).items())
        return f"<Agent {protocols.name_of(self.learner)} on {self.env.name}, {run}>"


def load_agent(
    path: str | os.PathLike[str],
    *,
    seed: int | None = None,
    learner: Learner[C, S] | None = None,
    config: C | None = None,
    env: EnvLike | None = None,
    **setting: object,
) -> Agent[C, S]:
    """One run of a saved sweep. The library's own parts are built again, and any others asked for.

    Nothing that the folder names is imported or run.

    Args:
        path: the `out` of a sweep.
        seed: that run's seed; by default the sweep's first.
        learner: the sweep's, if it is your own.
        config: the sweep's, if it has parts of your own.
        env: the sweep's, if it was not made from a name, or was logged data.
        **setting: the run's value of each field that the grid varies. The end of a dotted name will
            do, as in `gravity=1.6`. For a list of settings, `setting=3` does too.

    Returns:
        An `Agent`, with `act`, `predict` and `state`.

    Examples:
        >>> import jax, jaxrl_fa as fa
        >>> from jaxrl_fa.control import sarsa_lambda
        >>> config = fa.presets.config(sarsa_lambda, "MountainCar-v0")
        >>> grid = {"lam": [0, 0.9]}
        >>> _ = fa.sweep(sarsa_lambda, config, "MountainCar-v0", seeds=4, steps=50, grid=grid, out="runs/c")
        >>> agent = fa.load_agent("runs/c", seed=3, lam=0.9)
        >>> agent.predict([-0.5, 0.0]).shape, int(agent.act(jax.random.key(0), [-0.5, 0.0])) < 3
        ((3,), True)
    """
    saved = SavedRuns(path)
    record, number = saved.record, _find(saved, setting)
    seed = saved.request["seeds"][0] if seed is None else checks.whole("seed", seed, most=2**32 - 1)
    with _asking_for("learner", saved):
        own: Any = learner or rebuilding.learner(record["learner"])
    if protocols.name_of(own) != record["learner"]:
        raise checks.InputError(f"{saved.path} holds runs of {record['learner']}")
    with _asking_for("env", saved):
        varied = record["env_options"][number] if "env_options" in record else {}
        made = rebuilding.environment(record, varied) if env is None else envs.make(env)
    with _asking_for("config", saved):
        built = _config(saved, number, own, config)
    saved.suited([number], probes.probe(own, built, made))
    return Agent(own, saved.state(own, built, made, number, seed), made, seed, saved.labels[number])


@contextlib.contextmanager
def _asking_for(argument: str, saved: SavedRuns) -> Iterator[None]:
    try:
        yield
    except rebuilding.Unknown as part:
        raise checks.InputError(
            f"the {argument} in {saved.path} cannot be built from the library's own parts ({part}); "
            f"pass it as {argument}="
        ) from None


def _find(saved: SavedRuns, setting: Mapping[str, Any]) -> int:
    numbers, wanted = list(saved.labels), dict(setting)
    if saved.request.get("columns") and SETTING in wanted:
        numbers = [numbers[checks.whole(SETTING, wanted.pop(SETTING), most=len(numbers) - 1)]]
    names = list(saved.labels[numbers[0]])
    wanted = {_whole_name(name, names): value for name, value in wanted.items()}
    found = sorted(set(saved.with_labels(wanted)).intersection(numbers))
    if len(found) != 1:
        raise checks.InputError(
            f"{len(found)} settings in {saved.path} have {wanted or 'this seed'}; pick one from its "
            f"grid, {saved.describe_grid()}"
        )
    return found[0]


def _whole_name(name: str, names: list[str]) -> str:
    ends_so = [whole for whole in names if whole.endswith(f".{name}")]
    if name not in names and len(ends_so) != 1:
        if not names:
            raise checks.InputError(f"this sweep has no grid, so leave out {name}")
        raise checks.unknown("field of the grid", name, names)
    return name if name in names else ends_so[0]


def _config(saved: SavedRuns, number: int, learner: Any, given: Any) -> Any:
    """One of the run's structure. Its numbers come from the checkpoint."""
    record = saved.record
    if given is None and "blueprints" in record:
        blueprint = next(each for each in record["blueprints"] if number in each["settings"])
        return rebuilding.config(learner, blueprint["config"])
    base = rebuilding.config(learner, record["config"]) if given is None else given
    config = base
    for name, label in saved.labels[number].items():
        with contextlib.suppress(checks.InputError):  # a label need not be a value
            config = config if name.startswith(ENV) else fields.replace(config, {name: label})
    for candidate in config, base:
        if number in settings.find(record, candidate):
            return candidate
    if given is None:
        raise rebuilding.Unknown("the folder does not describe this setting")
    raise checks.InputError(
        f"config is not that of the setting {saved.labels[number]} in {saved.path}"
    )
