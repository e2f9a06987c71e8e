"""Recurrent PQN against a step-by-step oracle, and on a task that needs memory."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.flatten_util import ravel_pytree

import jaxrl_fa as fa
from jaxrl_fa.control import pqn, recurrent_pqn
from tests.support import KEY, Tanh, assert_close, configure, random_steps, scan, stack, start, step

pytestmark = pytest.mark.optimised

LEGAL = np.array([True, True, False])


def remember(w, h, last_action, obs):
    """One step of a tanh torso, a plain tanh cell and a head, in NumPy."""
    torso, cell, head = w["torso"]["torso"]["Dense_0"], w["cell"], w["top"]["head"]
    x = np.append(np.tanh(obs @ torso["kernel"] + torso["bias"]), last_action)
    h = np.tanh(x @ cell["i"]["kernel"] + cell["i"]["bias"] + h @ cell["h"]["kernel"])
    return h, head["kernel"] @ np.append(h, x[:3]) + head["bias"]


def play(w, memory, steps):
    """q̂(S, A) and the best legal q̂(S′) of each step, and the memory after them."""
    taken, best = [], []
    for t in steps:
        h, q = remember(w, *memory, t.obs)
        memory = h, np.eye(3)[t.action]
        taken.append(q[t.action])
        best.append(remember(w, *memory, t.next_obs)[1][LEGAL].max())
        memory = (np.zeros(2), np.zeros(3)) if t.terminated or t.truncated else memory
    return np.array(taken), best, memory


def lambda_returns(steps, best):
    returns = []
    for t, value in zip(steps[::-1], best[::-1], strict=True):
        if returns and not t.truncated:
            value = 0.3 * value + 0.7 * returns[0]
        returns.insert(0, t.reward + 0.9 * (not t.terminated) * value)
    return np.array(returns)


def train(w, memories, rollouts):
    """A step down the mean loss, whose gradient is found by central differences."""
    leaves, structure = jax.tree.flatten(w)
    cuts = np.cumsum([leaf.size for leaf in leaves])[:-1]
    flat, pairs = (
        np.concatenate([leaf.ravel() for leaf in leaves]),
        [*zip(memories, rollouts, strict=True)],
    )
    targets = np.array([lambda_returns(steps, play(w, m, steps)[1]) for m, steps in pairs])

    def shaped(flat):
        parts = zip(np.split(flat, cuts), leaves, strict=True)
        return jax.tree.unflatten(structure, [part.reshape(leaf.shape) for part, leaf in parts])

    def loss(flat):
        return np.mean(([play(shaped(flat), *pair)[0] for pair in pairs] - targets) ** 2) / 2

    gradient = np.array([loss(flat + e) - loss(flat - e) for e in 1e-6 * np.eye(len(flat))]) / 2e-6
    return shaped(flat - 0.3 * gradient * min(1, 0.5 / np.linalg.norm(gradient)))


@pytest.mark.parametrize("num_envs", [1, 3])
def test_update_equals_its_oracle_across_episodes_and_rollouts(num_envs):
    runs = [
        [t.replace(action=t.action % 2) for t in random_steps(17, env)] for env in range(num_envs)
    ]
    settings = {"gamma": 0.9, "lam": 0.7, "step_size": 0.3, "max_grad_norm": 0.5, "epochs": 2}
    network = fa.Masked(fa.Neural(Tanh()), lambda _: LEGAL)
    sizes = {"cell": nn.SimpleCell(2), "num_envs": num_envs, "rollout_steps": 5}
    state = start(
        recurrent_pqn, configure(recurrent_pqn, network, **settings, **sizes), np.zeros(2)
    )
    rows = runs[0] if num_envs == 1 else [stack(row) for row in zip(*runs, strict=True)]
    learnt = jax.jit(scan, static_argnums=0)(recurrent_pqn, state, stack(rows))

    w, memories = (
        jax.tree.map(lambda x: np.array(x, float), state.params),
        [(np.zeros(2), np.zeros(3))] * num_envs,
    )
    for first in range(0, 17, 5):
        rollouts = [run[first : first + 5] for run in runs]
        later = [play(w, *pair)[2] for pair in zip(memories, rollouts, strict=True)]
        for _ in range(2 * (first < 15)):
            w = train(w, memories, rollouts)
        memories = later
    assert_close(learnt.params, w, 1e-4)

    obs = np.random.default_rng(0).random((num_envs, 2))
    expected = np.where(
        LEGAL, [remember(w, *m, x)[1] for m, x in zip(memories, obs, strict=True)], -np.inf
    )
    assert_close(recurrent_pqn.predict(learnt, obs), expected, 1e-4)
    greedy = learnt.replace(config=learnt.config.replace(epsilon=0))
    assert (recurrent_pqn.act(greedy, KEY, obs) == expected.argmax(1)).all()
    t = step(obs[0], 1.0, obs[0] / 2, "truncated")
    taken, best, _ = play(w, memories[0], [t])
    assert_close(recurrent_pqn.td_error(learnt.in_env(0), t), 1 + 0.9 * best[0] - taken[0], 1e-4)


CELLS = {
    "lstm": nn.OptimizedLSTMCell(3),
    "mgu": nn.MGUCell(3),
    "nnx gru": lambda inputs, rngs: nnx.GRUCell(inputs, 3, rngs=rngs),
    "nnx lstm": lambda inputs, rngs: nnx.LSTMCell(inputs, 3, rngs=rngs),
}


@pytest.mark.parametrize("cell", CELLS)
def test_any_cell_remembers_learns_and_forgets(cell):
    network = fa.Neural(Tanh(), dueling=True, noisy=True)
    config = configure(recurrent_pqn, network, cell=CELLS[cell], rollout_steps=2, step_size=0.1)
    state, t = start(recurrent_pqn, config, np.zeros(2)), step(np.ones(2), 1.0, np.ones(2))
    predict, observe = jax.jit(recurrent_pqn.predict), jax.jit(recurrent_pqn.observe)
    seen = observe(state, t)
    assert not np.allclose(predict(seen, t.obs), predict(state, t.obs))
    for cleared in observe(seen, t.replace(truncated=True)), seen.cut_episode():
        assert_close(predict(cleared, t.obs), predict(state, t.obs))
    learnt = scan(recurrent_pqn, state, stack([t, t]))
    assert (
        ravel_pytree(learnt.params["cell"])[0] != ravel_pytree(state.params["cell"])[0]
    ).mean() > 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cell": nn.GRUCell}, "cell must be a linen cell such as"),
        ({"cell": nn.Dense(3)}, "not Dense"),
        ({"cell": lambda rngs: None}, "lambda inputs, rngs"),
        ({"cell": nn.ConvLSTMCell(4, (3,))}, "given vectors"),
        ({"num_envs": 6}, "minibatches must divide num_envs"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(fa.InputError, match=message):
        recurrent_pqn.Config(fa.Neural(Tanh()), **settings)


def test_one_observation_for_several_memories_is_refused():
    state = jax.eval_shape(
        lambda: start(recurrent_pqn, recurrent_pqn.Config(fa.Neural(Tanh())), jnp.zeros(2))
    )
    with pytest.raises(fa.InputError, match=r"memories of 32 environments.*in_env"):
        jax.eval_shape(recurrent_pqn.predict, state, jnp.zeros(2))


def test_it_solves_memory_chain_where_pqn_is_at_chance():
    env, scores = "MemoryChain-bsuite", {}
    for learner in pqn, recurrent_pqn:
        state = fa.train(learner, fa.presets.config(learner, env, steps=1e5), env, steps=1e5)
        scores[learner] = fa.evaluate(learner, state, env, KEY, episodes=1000).mean()
    assert scores[recurrent_pqn] == 1
    assert abs(scores[pqn]) < 0.13  # four standard errors
