"""Small learners, transitions and environments that the tests share."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_fa as fa
from jaxrl_fa import _catalogue as catalogue
from jaxrl_fa._xla import cpu
from jaxrl_fa.runner.planning import devices, placement

LEARNERS = {name: catalogue.learner(name) for name in catalogue.modules()}
CONTROL = [name for name, learner in LEARNERS.items() if hasattr(learner, "act")]
BATCH = [name for name, learner in LEARNERS.items() if getattr(learner, "is_batch", False)]
ONLINE = [name for name in LEARNERS if name not in BATCH]
# These have one weight for each feature and action, so their updates can be worked out by hand.
PLAIN = [name for name in LEARNERS if name != "recurrent-pqn"]
KEY = jax.random.key(0)

# With these, every learner learns from each transition or episode as soon as it has it.
PROMPT = {
    "replay_capacity": 1,
    "batch_size": 2,
    "learning_starts": 0,
    "train_period": 1,
    "target_period": 1,
    "optimizer": "sgd",
    "num_envs": 1,
    "rollout_steps": 1,
    "minibatches": 1,
    "epochs": 1,
    "max_grad_norm": 1e6,
    "max_step_size": 1e6,
    "max_episode_steps": 32,
    "transitions": 8,
    "iterations": 1,
    # Rainbow is then double DQN.
    **{"distribution": None, "priorities": None, "dueling": False, "noisy": False},
}


class Tanh(nn.Module):
    @nn.compact
    def __call__(self, x):
        return jnp.tanh(nn.Dense(3)(x))


def fields(learner):
    return {field.name for field in dataclasses.fields(learner.Config)}


def with_field(field, names=LEARNERS):
    return [name for name in names if field in fields(LEARNERS[name])]


def is_linear_only(learner):
    return issubclass(learner.Config, fa.learner.LinearConfig)


def configure(learner, approximator, **settings):
    """A config from those of the settings that the learner has."""
    if getattr(learner, "is_continuing", False):
        settings.pop("gamma", None)
    chosen = {name: value for name, value in (PROMPT | settings).items() if name in fields(learner)}
    return learner.Config(approximator, **chosen)


def start(learner, config, obs, num_actions=3):
    extra = {"num_actions": num_actions} if hasattr(learner, "act") else {}
    return learner.init(config, KEY, obs, **extra)


def step(obs, reward, next_obs, end=None, **others):
    """One transition; `end` may mention "terminated" and "truncated"."""
    flags = {flag: flag in (end or "") for flag in ("terminated", "truncated")}
    defaults = {"action": 0, "next_action": 0, "ratio": 1.0}
    return fa.Transition(obs=obs, reward=reward, next_obs=next_obs, **flags, **defaults | others)


def stack(transitions):
    return jax.tree.map(
        lambda *leaves: np.stack(leaves), *transitions, is_leaf=lambda x: type(x) is list
    )


def feed(learner, state, transitions):
    if getattr(learner, "is_batch", False):
        return learner.update(state, stack(transitions))
    for transition in transitions:
        state = learner.update(state, transition)
    return state


def scan(learner, state, transitions):
    return jax.lax.scan(lambda s, t: (learner.update(s, t), None), state, transitions)[0]


def random_steps(count, seed=0, ends=None):
    """A trajectory in the unit square, with terminations and truncations."""
    rng = np.random.default_rng(seed)
    ends = ends or rng.choice(["", "", "", "", "terminated", "truncated"], count)
    steps, obs, action = [], rng.random(2), rng.integers(3)
    for end in ends:
        next_obs, next_action = rng.random(2), rng.integers(3)
        others = {"action": action, "next_action": next_action, "ratio": 2 * rng.random()}
        steps.append(step(obs, rng.normal(), next_obs, end, **others))
        obs, action = (rng.random(2), rng.integers(3)) if end else (next_obs, next_action)
    return steps


def plain(tree):
    """A pytree's leaves as NumPy arrays, random keys included."""
    return [
        np.array(
            jax.random.key_data(x) if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key) else x
        )
        for x in map(jnp.asarray, jax.tree.leaves(tree))
    ]


def assert_close(actual, expected, tolerance=1e-5):
    for a, b in zip(plain(actual), plain(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, equal_nan=False)


def loop(reward=1.0, **options):
    """One state that leads to itself."""
    return fa.envs.make(fa.envs.FiniteMDP([[1.0]], [reward]), **options)


def car_tiles():
    return fa.Linear(fa.features.TileCoding((-1.2, -0.07), (0.5, 0.07), tiles=8, tilings=8))


def sweep(*args, **kwargs):
    return fa.sweep(*args, progress=False, **kwargs)


def force_accelerator_loop(patch):
    """Give every sweep the loop for accelerators, on JAX's default devices. `patch` is a `setattr`."""

    def layout(program, runs, workers, _in_step=True):
        if workers.platform == "cpu" and program.factorises:  # LAPACK can deadlock under vmap
            runs = 1
        return placement.accelerator_layout(runs, workers)

    # A GPU's loop leaves out copies by this analysis, so its results are checked with it here too.
    as_on_a_gpu, options = {"xla_cpu_copy_insertion_use_region_analysis": True}, cpu.options
    patch(cpu, "options", lambda *args, **named: options(*args, **named) | as_on_a_gpu)
    patch(placement, "layout", layout)
    patch(placement, "default_workers", lambda *_: devices.Workers.read(None))


class Compilations:
    """Counts the programs that XLA compiles inside a `with` block."""

    def __enter__(self):
        self.count = 0
        jax.monitoring.register_event_duration_secs_listener(self._listen)
        return self

    def __exit__(self, *_):
        jax.monitoring.unregister_event_duration_listener(self._listen)

    def _listen(self, event, *_, **__):
        self.count += event.endswith("backend_compile_duration")
