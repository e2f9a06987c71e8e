"""The survey's measurements. `python cells.py PART [WORDS]` prints the figures of matching cells."""

import functools
import sys
import types
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import timing

import jaxrl_fa as fa
from jaxrl_fa import _catalogue as catalogue
from jaxrl_fa.control import dqn, sarsa, sarsa_lambda
from jaxrl_fa.runner.planning import devices

SECONDS = 0.4
TRAJECTORY = 64

# The multiply-adds of a step: for each weight that one evaluation reads, and for every weight.
# DQN acts once, and every fourth step makes four passes for each of 32 transitions and one of Adam.
ARITHMETIC = {sarsa: (4, 0), sarsa_lambda: (4, 2), dqn: (1 + 4 * 32 / 4, 5 / 4)}

IDLE = types.SimpleNamespace(
    init=lambda config, key, obs, num_actions: jnp.zeros(num_actions),
    update=lambda state, transition: state,
    predict=lambda state, obs: state,
    act=lambda state, key, obs: fa.policies.epsilon_greedy(key, state, 1.0),
)


def rate_of(run, unit=1):
    """Steps a second of `run(steps)`, less what it costs at any length; the better of two."""
    run(unit)
    fixed, steps = timing.seconds(lambda: run(unit))[0], unit + max(unit, 32)
    while (elapsed := timing.seconds(functools.partial(run, steps))[0] - fixed) < SECONDS:
        steps = unit * int(steps / unit * min(1.5 * SECONDS / max(elapsed, 1e-3), 100) + 1)
    return (steps - unit) / min(elapsed, timing.seconds(lambda: run(steps))[0] - fixed)


def sweep_rate(learner, config, env, runs, **options):
    sweep = functools.partial(fa.sweep, learner, config, env, seeds=runs, points=1, progress=False)
    period = getattr(config, "num_envs", 1) * getattr(config, "rollout_steps", 1)
    period = getattr(config, "transitions", period)
    return runs * rate_of(lambda steps: sweep(steps=steps, **options), period)


def own_loop_rates(learner, config, env, runs):
    """A user's `jit(vmap(scan(update)))` and `jit(update)`, on transitions made beforehand."""
    data = jax.device_get(fa.collect(env, jax.random.key(0), TRAJECTORY * 16))
    data = data.replace(next_action=np.roll(data.action, -1))
    rows = (np.arange(runs)[:, None] * 61 + np.arange(TRAJECTORY)) % len(data.reward)
    trajectories = jax.tree.map(lambda column: jnp.asarray(column[rows]), data)
    init = functools.partial(learner.init, config, obs=data.obs[0], num_actions=env.num_actions)

    def learn(state, trajectory, steps):
        def scan(_, state):
            return jax.lax.scan(lambda s, t: (learner.update(s, t), None), state, trajectory)[0]

        return jax.lax.fori_loop(0, steps // TRAJECTORY, scan, state)

    def rate(state, advance, unit=1):
        held = [state]  # each call donates the state that the last one returned
        return rate_of(lambda n: held.append(jax.block_until_ready(advance(held.pop(), n))), unit)

    scanned = jax.jit(jax.vmap(learn, (0, 0, None)), donate_argnums=0)
    states = jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), runs))
    rates = {"scan": runs * rate(states, lambda s, n: scanned(s, trajectories, n), TRAJECTORY)}
    if runs == 1:
        update, first = (
            jax.jit(learner.update, donate_argnums=0),
            jax.tree.map(lambda x: x[0], data),
        )
        state = jax.jit(init)(jax.random.key(0))
        rates["stepwise"] = rate(state, lambda s, n: functools.reduce(update, [first] * n, s))
    return rates


@functools.cache
def idle_rate(env):
    return sweep_rate(IDLE, (), env, 16)


@functools.cache
def multiply_add_rate():
    x, product = jnp.ones((512, 512)), jax.jit(jnp.matmul)
    return 512**3 * rate_of(lambda n: jax.block_until_ready([product(x, x) for _ in range(n)]))


def floor_rate(learner, config, env):
    """The rate of the environment under random actions, plus the arithmetic at a matmul's speed."""
    approximator, obs = config.approximator, env.reset(jax.random.key(0))[1]
    params = jax.eval_shape(lambda: approximator.init(jax.random.key(0), obs, env.num_actions))
    weights = sum(leaf.size for leaf in jax.tree.leaves(params))
    tilings = getattr(getattr(approximator, "features", None), "tilings", None)
    work = np.dot(ARITHMETIC[learner], (tilings * env.num_actions if tilings else weights, weights))
    return 1 / (1 / idle_rate(env) + work / multiply_add_rate())


def learners():
    """Each learner with its preset for puddle world."""

    def measure(learner):
        config = fa.presets.config(learner, "PuddleWorld")
        config = config.replace(learning_starts=0) if learner is dqn else config
        policy = None if hasattr(learner, "act") else "uniform"
        return {"sweep": sweep_rate(learner, config, "PuddleWorld", 16, policy=policy)}

    for name in catalogue.modules():
        yield name, functools.partial(measure, catalogue.learner(name))


def sizes():
    """Three learners, each with several approximators and numbers of runs."""
    all_runs = [1, 16, 1024] + [65_536] * (jax.default_backend() != "cpu")
    names = "PuddleWorld", "CartPole-v1", "Acrobot-v1", "SpaceInvaders-MinAtar"
    puddle, pole, acrobot, invaders = map(fa.envs.make, names)

    def tiles(env, *shape):
        return env, fa.Linear(fa.features.TileCoding(env.low, env.high, *shape))

    common = {
        "16 tilings, puddle world": tiles(puddle, 6, 16),
        "Fourier, CartPole": (pole, fa.Linear(fa.features.Fourier(pole.low, pole.high, 2))),
        "MLP 32×32, Acrobot": (acrobot, fa.Neural(fa.networks.MLP((32, 32)))),
    }
    cells = [(learner, *item, all_runs) for learner in ARITHMETIC for item in common.items()] + [
        (sarsa, "4 tilings, CartPole", tiles(pole, 6, 4), [16]),
        (sarsa, "32 tilings in 2²², Acrobot", tiles(acrobot, 6, 32, 2**22), [1, 16]),
        (dqn, "conv, Space Invaders", (invaders, fa.Neural(fa.networks.MinAtar())), [16]),
    ]

    def measure(learner, env, approximator, runs):
        extra = {"replay_capacity": 2000, "learning_starts": 0} if learner is dqn else {}
        config = learner.Config(approximator, step_size=1e-7, **extra)
        figures = {"sweep": sweep_rate(learner, config, env, runs)}
        if timing.cores() == 1 or jax.default_backend() != "cpu":  # a user's loop gets one core
            figures |= own_loop_rates(learner, config, env, runs)
            figures["floor"] = floor_rate(learner, config, env)
        return figures

    for learner, title, (env, approximator), counts in cells:
        for runs in counts:
            name = learner.__name__.rpartition(".")[2].replace("_", "-")
            yield (
                f"{name} | {title} | {runs}",
                functools.partial(measure, learner, env, approximator, runs),
            )


if __name__ == "__main__":
    warnings.filterwarnings("error", ".* runs diverged")  # they stop early, and would look fast
    part, words, found = {"learners": learners, "sizes": sizes}[sys.argv[1]], sys.argv[2:], {}
    for label, measure in part():
        if not words or any(word in label for word in words):
            found[label] = measure()
            print(
                label, *(f"{k} {timing.rate(v)}" for k, v in found[label].items()), file=sys.stderr
            )
    timing.report(cells=found, backend=str(devices.Workers.read(None)))
