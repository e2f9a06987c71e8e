"""Every learner, and every way in, on tasks that nothing was tuned on. It runs on any backend.

`python survey.py [learners] [interfaces] [start]`; pin it to one core to compare interfaces fairly.
"""

import functools
import os
import subprocess
import sys
import tempfile

import jax
import timing

import jaxrl_fa as fa
from jaxrl_fa import catalogue
from jaxrl_fa.control import dqn, sarsa, sarsa_lambda

SECONDS = 0.3


def rate_of(run, steps=64):
    """Steps per second of `run(steps)`, leaving out what it costs at any length."""
    run(1)
    fixed, _ = timing.seconds(lambda: run(1))
    while (elapsed := timing.seconds(lambda n=steps: run(n))[0] - fixed) < SECONDS:
        steps = int(steps * min(1.5 * SECONDS / max(elapsed, 1e-3), 30))
    return steps / elapsed


def sweep_rate(learner, config, env, runs, **options):
    sweep = functools.partial(fa.sweep, learner, config, env, seeds=runs, points=1, progress=False)
    return runs * rate_of(lambda steps: sweep(steps=steps, **options))


def learners():
    """Each at its default settings on puddle world, beside the learner that it is most like."""
    timing.print_header("Learner", "Approximator", "Steps/s", "Relative", "Times slower")
    rates = {}
    for name in sorted(catalogue.modules(), key=lambda name: name not in RELATIVES.values()):
        learner = catalogue.learner(name)
        config = fa.presets.config(learner, "PuddleWorld")
        config = config.replace(learning_starts=0) if name == "dqn" else config
        config = config.replace(transitions=256) if getattr(learner, "is_batch", False) else config
        options = {} if hasattr(learner, "act") else {"policy": "uniform"}
        rates[name] = sweep_rate(learner, config, "PuddleWorld", 16, **options)
        has_trace = hasattr(config, "lam") and not hasattr(config, "order")
        relative = (
            RELATIVES[hasattr(learner, "act"), has_trace]
            if config.approximator.is_linear
            else "dqn"
        )
        kind = type(getattr(config.approximator, "features", config.approximator)).__name__
        slower = f"{rates[relative] / rates[name]:.1f}" if relative in rates else ""
        timing.print_row(name, kind, timing.rate(rates[name]), relative, slower)


RELATIVES = {
    (False, False): "td0",
    (False, True): "td-lambda",
    (True, False): "sarsa",
    (True, True): "sarsa-lambda",
}


def own_loop_rates(learner, config, env, runs):
    """A user's `jit(vmap(scan(update)))`, and `jit(update)` from Python, on ready-made transitions."""
    data = fa.collect(env, jax.random.key(0), 64)
    data = data.replace(next_action=data.action)
    init = functools.partial(learner.init, config, obs=data.obs[0], num_actions=env.num_actions)
    states = [jax.jit(jax.vmap(init))(jax.random.split(jax.random.key(0), runs))]

    def many(state, passes):
        def scan(_, state):
            return jax.lax.scan(lambda s, t: (learner.update(s, t), None), state, data)[0]

        return jax.lax.fori_loop(0, passes, scan, state)

    scanned = jax.jit(jax.vmap(many, (0, None)), donate_argnums=0)
    rates = [
        64
        * runs
        * rate_of(lambda n: states.append(jax.block_until_ready(scanned(states.pop(), n))), 2)
    ]
    if runs == 1:
        update, step = (
            jax.jit(learner.update, donate_argnums=0),
            jax.tree.map(lambda x: x[0], jax.device_get(data)),
        )
        states = [jax.jit(init)(jax.random.key(0))]
        rates.append(
            rate_of(
                lambda n: states.append(
                    jax.block_until_ready(functools.reduce(update, [step] * n, states.pop()))
                )
            )
        )
    return rates


def interfaces():
    puddle, pole, acrobot = map(fa.envs.make, ("PuddleWorld", "CartPole-v1", "Acrobot-v1"))
    approximators = {
        "16 tilings, puddle world": (
            puddle,
            fa.Linear(fa.features.TileCoding(puddle.low, puddle.high, 6, 16)),
        ),
        "Fourier order 2, CartPole": (pole, fa.Linear(fa.features.Fourier(pole.low, pole.high, 2))),
        "MLP 32×32, Acrobot": (acrobot, fa.Neural(fa.networks.MLP((32, 32)))),
    }
    hashed = fa.Linear(fa.features.TileCoding(acrobot.low, acrobot.high, 6, 32, hash_size=2**22))
    cells = [
        (learner, *item, (1, 16, 1024))
        for learner in (sarsa, sarsa_lambda, dqn)
        for item in approximators.items()
    ]
    cells.append((sarsa, "32 tilings hashed to 2²², Acrobot", (acrobot, hashed), (1, 16)))
    timing.print_header(
        "Learner", "Approximator", "Runs", "`fa.sweep`", "Own scan", "Own / sweep", "Step by step"
    )
    for learner, title, (env, approximator), sizes in cells:
        extra = {"replay_capacity": 5000, "learning_starts": 0} if learner is dqn else {}
        config = learner.Config(approximator, step_size=1e-4, **extra)
        for runs in sizes:
            swept = sweep_rate(learner, config, env, runs)
            scanned, *stepped = own_loop_rates(learner, config, env, runs)
            name, by_step = learner.__name__.rpartition(".")[2], "".join(map(timing.rate, stepped))
            timing.print_row(
                name,
                title,
                runs,
                timing.rate(swept),
                timing.rate(scanned),
                f"{scanned / swept:.2f}",
                by_step,
            )


def start():
    timing.print_header("Command", "Seconds")
    train = "train sarsa-lambda --env MountainCar-v0 --seeds 100 --episodes 50"
    with tempfile.TemporaryDirectory() as cache:
        for label, command in (
            ("`--help`", "--help"),
            (f"`{train}`", train),
            ("the same again", train),
        ):
            run = functools.partial(
                subprocess.run,
                check=True,
                capture_output=True,
                env=os.environ | {"JAX_COMPILATION_CACHE_DIR": cache},
            )
            elapsed, _ = timing.seconds(
                functools.partial(
                    run, [sys.executable, "-m", "jaxrl_fa.cli.main", *command.split()]
                )
            )
            timing.print_row(label, f"{elapsed:.1f}")


for part in (learners, interfaces, start):
    if part.__name__ in sys.argv or not sys.argv[1:]:
        part()
