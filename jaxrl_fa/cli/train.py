"""`jaxrl-fa train`."""

import sys
from collections.abc import Sequence
from typing import Any

import jax

import jaxrl_fa as fa
from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.cli import configs, offline, output
from jaxrl_fa.cli import options as flags
from jaxrl_fa.envs.base import Env
from jaxrl_fa.presets import environments, learners
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.planning import grid as grids


def run(argv: Sequence[str]) -> None:
    """Parse the flags, sweep, and print and save the outcome."""
    options, settings = flags.parse(argv)
    learner = configs.learner(options.learner)
    env_options = flags.env_options(options.env_option)
    env = _environment(learner, options, env_options)
    log = offline.read(options, settings, env)
    budget = _budget(options) if log is None else offline.budget(options)
    steps = options.budget or budget["steps"] or (log and log.rows * budget["epochs"])
    source = log or env
    assert source is not None
    config, grid = _config(learner, env or source, options, settings, steps)
    varied = {grids.ENV + name: values for name, values in env_options.items() if len(values) > 1}
    measures = _measures(learner, env, config, grid, options, bool(varied))
    if log is not None:
        config = offline.with_room_for(log, config, settings)
        measures["measure"] |= offline.measures(learner, log)
    results = fa.sweep(
        learner,
        config,
        source,
        seeds=flags.seeds(options.seeds),
        out=options.out,
        start=options.start,
        grid=grid | varied,
        device=options.device,
        **budget,
        **measures,
    )
    if jax.process_index() == 0:
        output.print_summary(results)
        if options.out is not None:
            panels = [(results, name) for name in output.shown_variables(results)]
            output.save_curves(panels, options.out.expanduser() / "curves.png")


def _environment(
    learner: Learner[C, S], options: flags.Options, env_options: dict[str, list[Any]]
) -> Env | None:
    if options.data is not None and options.env is None:
        if env_options:
            raise checks.InputError("--env-option needs an --env")
        return None
    default = "CartPole-v1" if protocols.is_controller(learner) else "RandomWalk1000"
    name = options.env or ("AccessControl" if protocols.is_continuing(learner) else default)
    protocol = options.protocol
    if options.preset is not None and protocol is None:
        chosen = learners.named_preset(learner, fa.envs.make(name).name, options.preset)
        protocol = None if chosen is None else chosen.protocol
    given: dict[str, Any] = {
        "max_steps": options.max_steps,
        "protocol": protocol,
        "opponent": options.opponent,
    }
    first = {key: values[0] for key, values in env_options.items()}
    return fa.envs.make(name, **{key: value for key, value in given.items() if value} | first)


def _config(
    learner: Any, env: Env, options: flags.Options, settings: dict[str, list[Any]], steps: Any
) -> tuple[Any, dict[str, Any]]:
    """The config with each flag's only value, and a grid of the flags that have several."""
    chosen = {name: getattr(options, name) for name in ("preset", "approximator", "candidates")}
    shapes = {name: list(map(flags.value, getattr(options, name))) for name in configs.SHAPES}
    shapes = {name: values for name, values in shapes.items() if values and name not in settings}
    return configs.build(learner, env, chosen | {"steps": steps}, settings | shapes)


def _budget(options: flags.Options) -> dict[str, Any]:
    steps = flags.STEPS if options.steps is None and options.episodes is None else options.steps
    return {"steps": steps, "episodes": options.episodes, "points": options.points}


def _measures(
    learner: Any,
    env: Env | None,
    config: Any,
    grid: dict[str, Any],
    options: flags.Options,
    env_varies: bool,
) -> dict[str, Any]:
    policy, behaviour = (text and flags.value(text) for text in (options.policy, options.behaviour))
    arguments: dict[str, Any] = {"policy": policy, "behaviour": behaviour, "measure": {}}
    is_control, greedy_episodes = protocols.is_controller(learner), options.greedy_episodes
    if env is None:
        if greedy_episodes is not None:
            raise checks.InputError("--greedy-episodes needs an --env to play them in")
        return arguments
    if options.data is not None and is_control:
        greedy_episodes = greedy_episodes or offline.GREEDY_EPISODES
    env_varies |= bool(env.made_from and env.made_from.schedules)
    if not is_control and env_varies:
        print("No value error is measured, since the environment varies", file=sys.stderr)
        return fa.presets.prediction_arguments(env, config.gamma, policy, behaviour) | {
            "measure": {}
        }
    if not is_control and (policy or options.data is None):  # a log's own policy is not known
        gammas = {each.gamma for each in grids.Grid(config, grid).configs}
        each_gamma = [
            fa.presets.prediction_arguments(env, gamma, policy, behaviour)
            for gamma in sorted(gammas)
        ]
        if not each_gamma[0]["measure"]:
            _add_sampled_errors(env, sorted(gammas), each_gamma)
        arguments = each_gamma[0]
        if len(gammas) > 1 and arguments["measure"]:  # each is NaN but for its own discount
            errors = [each["measure"]["value_error"] for each in each_gamma]
            arguments["measure"] = {
                "value_error": lambda s: jax.numpy.nanmax(jax.numpy.stack([e(s) for e in errors]))
            }
    if greedy_episodes is not None:
        greedy = fa.greedy_return(learner, env if options.data else None, episodes=greedy_episodes)
        arguments["measure"]["greedy_return"] = greedy
    return arguments


def _add_sampled_errors(env: Env, gammas: list[float], arguments: list[dict[str, Any]]) -> None:
    """Where no model gives the true values, measure against Monte Carlo estimates of them."""
    sample = environments.preset_of(env.name).sample._asdict()
    policies = arguments[0]["policy"], arguments[0]["behaviour"]
    try:
        truths = [fa.exact.Rollouts(env, gamma, *policies, **sample) for gamma in gammas]
    except checks.InputError as error:
        print(f"No value error is measured, so no setting is ranked: {error}", file=sys.stderr)
        return
    for each, truth in zip(arguments, truths, strict=True):
        each["measure"] = {"value_error": truth.value_error}
