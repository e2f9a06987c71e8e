"""Our side of a workload: `python ours.py NAME SEEDS [STEPS]`, through `fa.sweep` at its defaults."""

import functools
import sys

import jax
import numpy as np
import timing
from workloads import CONSOLES, DQN, IQN_LEVELS, QUESTIONS, WORKLOADS, capacity

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, pqn, sarsa, sarsa_lambda
from jaxrl_fa.envs import game2048
from jaxrl_fa.prediction import horde, swift_td, td0

LANDER = "gymnasium/LunarLander-v3"
HOSTED = "atari", "consoles", "lander", "lander-dqn"
PREDICTION = "swift", "horde", "td0"
# The values are close together, so that both grids learn alike and end as many episodes.
GRIDS = {
    "gravities": {"env.gravity": np.linspace(9, 10.5, 16)},
    "step-sizes": {"step_size": np.linspace(0.035, 0.04, 16)},
}


def tile_coded(learner, **settings):
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    tiles = fa.Linear(fa.features.TileCoding(env.low, (0.6, 0.07)))  # the C loop's bounds
    return learner, learner.Config(tiles, gamma=1, step_size=0.5 / 8, epsilon=0.01, **settings), env


def predicting(learner):
    """Values of mountain car under random actions, over 8 active of 648 features."""
    env = fa.envs.make("MountainCar-v0", max_steps=None)
    return learner, learner.Config(fa.Linear(fa.features.TileCoding(env.low, env.high))), env


def deep(env, torso, **settings):
    config = dqn.Config(
        fa.Neural(torso),
        step_size=DQN["step_size"],
        epsilon=fa.schedules.Linear(1, 0.05, DQN["exploration"]),
        replay_capacity=capacity("dqn"),
        learning_starts=DQN["learning_starts"],
        target_period=DQN["target_period"],
        train_period=1,
    )
    return dqn, config.replace(**settings), env


def idle(env):
    """Random actions in many environments, and an update that only reads each screen."""

    class Config(fa.learner.ControlConfig, fa.learner.GradientConfig):
        num_envs: int = CONSOLES

    @fa.learner.update_rule
    def update(state, transition):
        return state.replace(params=state.params + 1e-9 * transition.next_obs[:, -1].sum())

    config = Config(fa.Linear(lambda obs: obs[0, 0, :1]), epsilon=1)
    return fa.learner.ForControl("idle", update), config, env


def build(name):
    breakout = lambda: fa.envs.make("Breakout-MinAtar", protocol="gymnax")  # noqa: E731
    match name:
        case "tiles" | "one-run":
            return tile_coded(sarsa)
        case "traces":
            return tile_coded(sarsa_lambda, lam=0.9, trace="replacing")
        case "gravities" | "step-sizes":
            return sarsa, fa.presets.config(sarsa, "CartPole-v1", step_size=0.0375), "CartPole-v1"
        case "swift":
            return predicting(swift_td)
        case "td0":
            return predicting(td0)
        case "horde":
            _, each, env = predicting(td0)
            places, discounts = np.linspace(-1.2, 0.5, QUESTIONS), np.linspace(0, 0.99, QUESTIONS)
            beyond = fa.Question(lambda t: t.next_obs[0] > places, discounts)
            return horde, horde.Config(each, beyond), env
        case "2048":
            return (
                sarsa,
                sarsa.Config(game2048.approximator(), gamma=1, epsilon=0, step_size=0.1 / 32),
                "2048",
            )
        case "dqn":
            return deep("CartPole-v1", fa.networks.MLP())
        case "prioritised" | "prioritised-1m":
            settings = {"priorities": fa.replay.Prioritised(), "replay_capacity": capacity(name)}
            return deep("CartPole-v1", fa.networks.MLP(), **settings)
        case "iqn":
            implicit = fa.distributions.Implicit(IQN_LEVELS)
            return deep("CartPole-v1", fa.networks.MLP(), distribution=implicit, double=True)
        case "dqn-wide":
            return deep(
                "CartPole-v1", fa.networks.MLP(), batch_size=128, train_period=10, num_envs=10
            )
        case "minatar" | "minatar-100k":
            return deep(
                breakout(), fa.networks.MinAtar(), frame_stack=1, replay_capacity=capacity(name)
            )
        case "pqn":
            return (
                pqn,
                pqn.Config(
                    fa.Neural(fa.networks.MinAtar(layer_norm=True)), num_envs=128, minibatches=32
                ),
                breakout(),
            )
        case "lander":
            return sarsa, fa.presets.config(sarsa, LANDER, approximator="tiles"), LANDER
        case "lander-dqn":
            return deep(LANDER, fa.networks.MLP())
        case "consoles":
            return idle("ALE/Pong-v5")
        case "atari":
            env = fa.envs.make("ALE/Pong-v5", protocol="nature")
            return deep(
                env,
                fa.networks.Nature(),
                learning_starts=0,
                train_period=4,
                frame_stack=4,
                loss="huber",
                clip_rewards=True,
            )


def time_sweep(name, seeds, steps, tries):
    options = {"grid": GRIDS.get(name), "policy": "uniform" if name in PREDICTION else None}
    sweep = functools.partial(fa.sweep, *build(name), seeds=seeds, progress=False, **options)
    compiling, _ = timing.seconds(lambda: sweep(steps=1))
    best, results = timing.best_of(tries, lambda: sweep(steps=steps))
    if name in HOSTED:  # as for the peers, building the environments is not counted
        best -= timing.seconds(lambda: sweep(steps=1))[0]
    score = (
        np.nan if name in PREDICTION else fa.analysis.scores(results, last=0.1).mean(skipna=False)
    )
    timing.report(
        rate=results.diverged.size * (QUESTIONS if name == "horde" else 1) * steps / best,
        compile=compiling,
        score=float(score),
        backend=results.attrs["backend"],
    )


def time_fit(steps, tries):
    """`one-run`'s learner, over a log in memory. Checking the log is part of the time."""
    learner, config, env = build("one-run")
    data = jax.device_get(fa.collect(env, jax.random.key(0), steps))
    compiling, _ = timing.seconds(
        lambda: fa.fit(learner, config, jax.tree.map(lambda x: x[:100], data))
    )
    best, _ = timing.best_of(tries, lambda: fa.fit(learner, config, data))
    timing.report(rate=steps / best, compile=compiling, backend=jax.default_backend())


if __name__ == "__main__":
    name, seeds = sys.argv[1], int(sys.argv[2])
    usual = {"step-sizes": WORKLOADS["gravities"].steps, "td0": WORKLOADS["horde"].peer_steps}
    steps, tries = (
        (int(sys.argv[3]), 1) if sys.argv[3:] else (usual.get(name) or WORKLOADS[name].steps, 3)
    )
    if name == "fit":
        time_fit(steps, tries)
    else:
        time_sweep(name, seeds, steps, tries)
