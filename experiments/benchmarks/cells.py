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
from jaxrl_fa.prediction import horde
from jaxrl_fa.presets import descendants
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


def logged(env):
    data = jax.device_get(fa.collect(env, jax.random.key(0), TRAJECTORY * 16))
    return data.replace(next_action=np.roll(data.action, -1), ratio=np.ones_like(data.reward))


def first_state(learner, config, env, key, obs):
    actions = {"num_actions": env.num_actions} if hasattr(learner, "act") else {}
    return learner.init(config, key, obs, **actions)


def scan_rate(learner, config, env, runs):
    """A user's `jit(vmap(scan(update)))`, on transitions made beforehand."""
    data = logged(env)
    rows = (np.arange(runs)[:, None] * 61 + np.arange(TRAJECTORY)) % len(data.reward)
    trajectories = jax.tree.map(lambda column: jnp.asarray(column[rows]), data)
    init = functools.partial(first_state, learner, config, env, obs=data.obs[0])

    def learn(state, trajectory, steps):
        def scan(_, state):
            return jax.lax.scan(lambda s, t: (learner.update(s, t), None), state, trajectory)[0]

        return jax.lax.fori_loop(0, steps // TRAJECTORY, scan, state)

    def advance(steps):  # each call donates the states that the last one returned
        held.append(jax.block_until_ready(scanned(held.pop(), trajectories, steps)))

    scanned = jax.jit(jax.vmap(learn, (0, 0, None)), donate_argnums=0)
    held = [jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), runs))]
    return runs * rate_of(advance, TRAJECTORY)


def python_loop_rates(learner, config, env):
    """The two loops of docs/own_loop.md, without an environment. Prediction predicts in place of acting."""
    data, key, acts = logged(env), jax.random.key(0), hasattr(learner, "act")
    step = jax.tree.map(lambda x: x[0] if x.ndim > 1 else x[0].item(), data)
    state = jax.jit(lambda: first_state(learner, config, env, key, step.obs))()
    agent, update = fa.Stepper(learner, state, key), jax.jit(learner.update, donate_argnums=0)

    def by_functions(steps):
        nonlocal state
        for _ in range(steps):
            np.asarray(
                learner.act(state, key, step.obs) if acts else learner.predict(state, step.obs)
            )
            state = update(state, step)

    def by_stepper(steps):
        for _ in range(steps):
            agent.act(step.obs) if acts else agent.predict(step.obs)
            agent.update(step)

    return {"functions": rate_of(by_functions, 2), "stepper": rate_of(by_stepper, 2)}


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
            figures["scan"] = scan_rate(learner, config, env, runs)
            figures["floor"] = floor_rate(learner, config, env)
        return figures

    for learner, title, (env, approximator), counts in cells:
        for runs in counts:
            name = learner.__name__.rpartition(".")[2].replace("_", "-")
            yield (
                f"{name} | {title} | {runs}",
                functools.partial(measure, learner, env, approximator, runs),
            )


def ways():
    """The learners' parts and the newer learners, through each way in."""
    acrobot, puddle = fa.envs.make("Acrobot-v1"), fa.envs.make("PuddleWorld")
    eager, rules = {"learning_starts": 0, "replay_capacity": 10_000}, fa.step_rules
    alone = {"num_envs": 1, "rollout_steps": TRAJECTORY, "minibatches": 1}
    cells = {
        "SARSA": ("sarsa", puddle, {}),
        "Softmax": ("sarsa", puddle, {"exploration": fa.policies.Softmax()}),
        "IDBD": ("td0", puddle, {"step_rule": rules.IDBD(1e-8)}),
        "Autostep": ("td-lambda", puddle, {"step_rule": rules.Autostep()}),
        "ObGD": ("td-lambda", puddle, {"step_rule": rules.ObGD()}),
        "SwiftTD": ("swift-td", puddle, {}),
        "TDRC": ("gradient-td", puddle, {"method": "tdrc"}),
        "horde of 100": ("td0", puddle, {}),
        "DQN": ("dqn", acrobot, eager),
        **{name: ("dqn", acrobot, eager | {"preset": name}) for name in descendants.OF_DQN},
        "Munchausen": ("munchausen", acrobot, eager),
        "Rainbow": ("rainbow", acrobot, eager),
        "recurrent PQN": ("recurrent-pqn", acrobot, alone),
        "QRC": ("qrc", acrobot, {}),
    }

    def measure(title, name, env, settings):
        learner, data = catalogue.learner(name), logged(env)
        config = fa.presets.config(learner, env, **settings)
        if "horde" in title:
            questions = fa.Question(discount=np.linspace(0, 0.99, 100))
            learner, config = horde, horde.Config(config, questions)
        policy, rows = None if hasattr(learner, "act") else "uniform", len(data.reward)
        return {
            "one": sweep_rate(learner, config, env, 1, policy=policy),
            "many": sweep_rate(learner, config, env, 64, policy=policy),
            "fit": rate_of(lambda n: fa.fit(learner, config, data, epochs=n // rows), rows),
            "scan": scan_rate(learner, config, env, 1),
            **python_loop_rates(learner, config, env),
        }

    for title, cell in cells.items():
        yield title, functools.partial(measure, title, *cell)


if __name__ == "__main__":
    warnings.filterwarnings("error", ".* runs diverged")  # they stop early, and would look fast
    part = {"learners": learners, "sizes": sizes, "ways": ways}[sys.argv[1]]
    words, found = sys.argv[2:], {}
    for label, measure in part():
        if not words or any(word in label for word in words):
            found[label] = measure()
            print(
                label, *(f"{k} {timing.rate(v)}" for k, v in found[label].items()), file=sys.stderr
            )
    timing.report(cells=found, backend=str(devices.Workers.read(None)))
