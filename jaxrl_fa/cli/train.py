"""`jaxrl-fa train`."""

import sys
from collections.abc import Sequence
from typing import Any

import jax

import jaxrl_fa as fa
from jaxrl_fa import protocols
from jaxrl_fa._config import checks
from jaxrl_fa.cli import catalogue, offline, output
from jaxrl_fa.cli import options as flags
from jaxrl_fa.envs.base import Env
from jaxrl_fa.presets import environments, learners
from jaxrl_fa.protocols import C, Learner, S
from jaxrl_fa.runner.planning import grid as grids


def run(argv: Sequence[str]) -> None:
    """Parse the flags, sweep, and print and save the outcome."""
    options, settings = flags.parse(argv)
    if options.distributed:
        try:
            jax.distributed.initialize()  # this must come before gymnax starts the backend
        except ValueError as error:
            raise checks.InputError(f"--distributed found no cluster to join: {error}") from None
    learner = catalogue.learner(options.learner)
    env = _environment(learner, options)
    log = offline.read(options, settings, env)
    budget = _budget(options) if log is None else offline.budget(options)
    steps = options.budget or budget["steps"] or (log and log.rows * budget["epochs"])
    source = log or env
    assert source is not None
    config, grid = _config(learner, env or source, options, settings, steps)
    measures = _measures(learner, env, config, grid, options)
    if log is not None:
        config = offline.with_room_for(log, config, settings)
        measures["measure"] |= offline.measures(learner, log)
    results = fa.sweep(
        learner,
        config,
        source,
        seeds=flags.seeds(options.seeds),
        out=options.out,
        grid=grid,
        device=options.device,
        **budget,
        **measures,
    )
    if jax.process_index() == 0:
        output.print_summary(results)
        if options.out is not None:
            panels = [(results, name) for name in output.shown_variables(results)]
            output.save_curves(panels, options.out.expanduser() / "curves.png")


def _environment(learner: Learner[C, S], options: flags.Options) -> Env | None:
    if options.data is not None and options.env is None:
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
    return fa.envs.make(name, **{key: value for key, value in given.items() if value})


def _config(
    learner: Any, env: Env, options: flags.Options, settings: dict[str, list[Any]], steps: Any
) -> tuple[Any, dict[str, Any]]:
    """The config with each flag's only value, and a grid of the flags that have several."""
    chosen: dict[str, Any] = {"preset": options.preset, "steps": steps}
    config = fa.presets.config(
        learner,
        env,
        approximator=options.approximator,
        candidates=options.candidates,
        **chosen,
    )
    shapes = {}
    for flag in (flag for flag in flags.SHAPES if getattr(options, flag) and flag not in settings):
        field = "." + flag.removeprefix("basis_")
        path = next((path for path in grids.paths(config) if path.endswith(field)), None)
        if path is None:
            raise checks.InputError(
                f"--{flag.replace('_', '-')} does not apply to this kind of --approximator"
            )
        shapes[path] = list(map(flags.value, getattr(options, flag)))
    if shapes:  # the default step size follows the features, and must be safe for all of them
        variants = [each.approximator for each in grids.Grid(config, shapes).configs]
        configs = [
            fa.presets.config(learner, env, approximator=each, **chosen) for each in variants
        ]
        config = min(configs, key=lambda each: jax.tree.leaves(getattr(each, "step_size", 0)))
    settings = settings | shapes
    config = grids.replace(config, {name: values[0] for name, values in settings.items()})
    return config, {name: values for name, values in settings.items() if len(values) > 1}


def _budget(options: flags.Options) -> dict[str, Any]:
    steps = 100_000 if options.steps is None and options.episodes is None else options.steps
    return {"steps": steps, "episodes": options.episodes, "points": options.points}


def _measures(
    learner: Any, env: Env | None, config: Any, grid: dict[str, Any], options: flags.Options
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
        greedy = fa.greedy_return(learner, env, episodes=greedy_episodes)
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
