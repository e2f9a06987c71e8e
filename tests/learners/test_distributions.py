"""Value distributions against rlax, against NumPy, and against an exact answer."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax
from hypothesis import given
from hypothesis import strategies as st

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, munchausen, rainbow
from jaxrl_fa.distributions import Categorical, Implicit, Quantile
from tests import oracles
from tests.support import KEY, assert_close, configure, random_steps, scan, stack, start, step

SIZE = 5
SUPPORT, LEVELS = np.linspace(-2, 2, SIZE), (np.arange(SIZE) + 0.5) / SIZE
LEGAL = np.array([True, False, True])


def softmax(x):
    return np.exp(oracles.log_softmax(x))


def project(returns, chances, support):
    """Algorithm 1 of Bellemare et al., an atom at a time."""
    result, spacing = np.zeros(len(support)), support[1] - support[0]
    for z, p in zip(np.clip(returns, support[0], support[-1]), chances, strict=True):
        place = (z - support[0]) / spacing
        below = min(int(place), len(support) - 2)
        result[below : below + 2] += p * np.array([below + 1 - place, place - below])
    return result


def pinball(quantiles, levels, samples, kappa):
    total = 0
    for theta, tau in zip(quantiles, levels, strict=True):
        for u in samples - theta:
            size = u * u / (2 * kappa) if abs(u) < kappa else abs(u) - kappa / 2
            total += abs(tau - (u < 0)) * size / len(samples)
    return total


@given(st.integers(0, 999), st.sampled_from([0, 1, -1.5, 0.3, 50]), st.sampled_from([0, 0.9, 1]))
def test_categorical_equals_rlax_and_numpy(seed, reward, discount):
    logits, later = np.random.default_rng(seed).normal(size=(2, SIZE)) * 3
    ours, expected = (
        Categorical(-2, 2, SIZE),
        project(reward + discount * SUPPORT, softmax(later), SUPPORT),
    )
    target = ours.target(reward, discount, later)
    assert_close(target, expected)
    loss = -expected @ oracles.log_softmax(logits)
    theirs = rlax.categorical_td_learning(
        SUPPORT, logits, 1.0 * reward, 1.0 * discount, SUPPORT, later
    )
    assert_close([ours.loss(logits, target)] * 2, [loss, theirs])
    entropy = -sum(p * np.log(p) for p in expected if p)
    assert_close(ours.error(logits, target), loss - entropy)
    assert_close(ours.mean(logits), softmax(logits) @ SUPPORT)


@given(st.integers(0, 999), st.sampled_from([0, 0.5, 1, 3]))
def test_quantile_losses_equal_rlax_and_numpy(seed, kappa):
    rng = np.random.default_rng(seed)
    (now, later), drawn = rng.normal(size=(2, SIZE)), rng.random((2, SIZE))
    fixed, implicit = Quantile(SIZE, kappa), Implicit(SIZE, kappa)
    samples = 0.5 + 0.9 * later
    for levels, loss in (
        (LEVELS, fixed.loss(now, fixed.target(0.5, 0.9, later))),
        (
            drawn[0],
            implicit.loss(np.array([now, drawn[0]]), implicit.target(0.5, 0.9, [later, drawn[1]])),
        ),
    ):
        theirs = rlax.quantile_regression_loss(now, levels, samples, kappa) / (kappa or 1)
        assert_close([loss, loss], [pinball(now, levels, samples, kappa), theirs])


class Through(nn.Module):
    def __call__(self, x):
        return x


def outputs_of(params, obs, dueling):
    """Those of a head on the observation itself."""
    outputs = (params["head"]["kernel"] @ obs + params["head"]["bias"]).reshape(-1, SIZE)
    return outputs[-1] + outputs[:-1] - outputs[:-1].mean(0) if dueling else outputs


def learn_under_a_mask(learner, distribution, dueling, **settings):
    network = fa.Masked(fa.Neural(Through(), dueling=dueling), lambda _: LEGAL)
    settings |= {"distribution": distribution, "dueling": dueling, "step_size": 0.5, "gamma": 0.9}
    steps = [t.replace(action=2 * (t.action % 2)) for t in random_steps(10)]
    state = start(learner, configure(learner, network, target_period=100, **settings), steps[0].obs)
    return state.params, jax.jit(scan, static_argnums=0)(learner, state, stack(steps)), steps


def descend(loss, first, steps):
    gradient, params = jax.jit(jax.grad(loss)), first
    for t in steps:
        params = jax.tree.map(lambda w, g: w - 0.5 * g, params, gradient(params, t))
    return params


@pytest.mark.parametrize(("double", "dueling"), [(False, False), (True, True)])
@pytest.mark.parametrize("kind", ["categorical", "quantile"])
def test_updates_descend_rlaxs_losses(kind, double, dueling):
    distribution = Categorical(-2, 2, SIZE) if kind == "categorical" else Quantile(SIZE)
    first, state, steps = learn_under_a_mask(rainbow, distribution, dueling, double=double)

    def loss(params, t):
        now, later = outputs_of(params, t.obs, dueling), outputs_of(first, t.next_obs, dueling)
        chooser = outputs_of(params if double else first, t.next_obs, dueling)
        move = t.action, t.reward, 0.9 * ~t.terminated
        if kind == "quantile":
            chooser = jnp.where(LEGAL[:, None], chooser, -1e9)
            return rlax.quantile_q_learning(now.T, LEVELS, *move, chooser.T, later.T, 1.0)
        q = jnp.where(LEGAL, jax.nn.softmax(chooser) @ SUPPORT, -1e9)
        return rlax.categorical_double_q_learning(SUPPORT, now, *move, SUPPORT, later, q)

    assert_close(state.params, descend(loss, first, steps), 1e-4)
    assert rainbow.predict(state, steps[0].obs)[1] == -np.inf


@pytest.mark.parametrize("kind", ["categorical", "quantile"])
def test_munchausen_mixes_the_legal_actions_distributions(kind):
    distribution = Categorical(-2, 2, SIZE) if kind == "categorical" else Quantile(SIZE)
    first, state, steps = learn_under_a_mask(munchausen, distribution, True, temperature=0.5)

    def log_pi(obs):
        outputs = np.float64(outputs_of(first, obs, True))[LEGAL]
        q = [softmax(z) @ SUPPORT if kind == "categorical" else z.mean() for z in outputs]
        return oracles.log_softmax(np.array(q) / 0.5), outputs

    def target(t):
        reward = t.reward + 0.9 * max(0.5 * log_pi(t.obs)[0][t.action // 2], -1)
        total, discount = 0, 0.9 * (not t.terminated)
        for log, z in zip(*log_pi(t.next_obs), strict=True):
            if kind == "categorical":
                total += np.exp(log) * project(
                    reward + discount * (SUPPORT - 0.5 * log), softmax(z), SUPPORT
                )
            else:
                total += np.exp(log) * (reward + discount * (z - 0.5 * log))
        return total

    def loss(params, pair):
        now = outputs_of(params, pair[0].obs, True)[pair[0].action]
        if kind == "categorical":
            return rlax.categorical_cross_entropy(pair[1], now)
        return rlax.quantile_regression_loss(now, LEVELS, pair[1], 1.0)

    assert_close(state.params, descend(loss, first, [(t, target(t)) for t in steps]), 1e-4)


def test_the_implicit_network_is_the_papers_and_each_transition_draws_its_own_levels():
    network = fa.Masked(fa.Neural(Through(), dueling=True), lambda _: LEGAL)
    config = configure(dqn, network, distribution=Implicit(4, hidden=6))
    obs = np.random.default_rng(0).normal(size=(2000, 2))
    state = start(dqn, config, obs[0])
    w = jax.tree.map(np.float64, state.params)

    def dense(layer, x):
        return np.maximum(
            x @ layer["torso"]["Dense_0"]["kernel"] + layer["torso"]["Dense_0"]["bias"], 0
        )

    def returns(obs, levels):
        phi = dense(w["level"], np.cos(np.pi * np.outer(levels, np.arange(64))))
        z = dense(w["top"], obs * phi) @ w["top"]["head"]["kernel"].T
        return (z[:, -1:] + z[:, :-1] - z[:, :-1].mean(1, keepdims=True)).T

    outputs = np.array(state.target_outputs(jnp.asarray(obs)))
    levels = outputs[:, 0, 1]
    assert_close(outputs[:3, :, 0], np.array([*map(returns, obs[:3], levels[:3])]), 1e-4)
    assert (np.floor(4 * levels) == np.arange(4)).all()
    assert levels.std(0) == pytest.approx([0.25 / 12**0.5] * 4, rel=0.05)
    means = returns(obs[0], (np.arange(4) + 0.5) / 4).mean(1)
    assert_close(dqn.predict(state, obs[0]), np.where(LEGAL, means, -np.inf), 1e-4)


def two_tosses():
    """Action 1 pays 0 or 4, and then the better action pays 0 or, a quarter of the time, 4."""
    moves, rewards = np.zeros((2, 3, 2, 5))
    moves[0, 0, 3], moves[0, 1, 1:3], moves[1:, 0, 3], moves[1:, 1, 3:] = 1, 0.5, 1, [0.75, 0.25]
    rewards[0, 1, 2], rewards[1:, 1, 4], rewards[1:, 0] = 4, 4, -1
    return fa.envs.FiniteMDP(moves, rewards)


@pytest.mark.parametrize(
    "distribution",
    [Categorical(-2, 8, 11), Quantile(16, kappa=0), Implicit(16, kappa=0, hidden=16)],
    ids=str,
)
@pytest.mark.optimised
def test_the_learnt_distribution_is_the_exact_one(distribution):
    table = fa.Linear(fa.features.OneHot(3))
    table = fa.Neural(nn.Embed(3, 16)) if isinstance(distribution, Implicit) else table
    alpha = fa.schedules.Exponential(0.02, 1e-4, 5000)
    sizes = {"train_period": 4, "target_period": 100, "learning_starts": 100}
    config = dqn.Config(table, 0.5, step_size=alpha, epsilon=1, distribution=distribution, **sizes)
    state = fa.train(dqn, config, two_tosses(), steps=40_000)
    returns, chances = (np.array(x[1]) for x in state.return_distribution(0))
    # The return is 0 or 4, plus half of 0 or 4.
    between, exact = np.array([-0.5, 1, 3, 5, 6.5]), [0, 3 / 8, 4 / 8, 7 / 8, 1]
    tolerance = 0.02 if isinstance(distribution, Categorical) else 1 / 16
    assert (returns <= between[:, None]) @ chances == pytest.approx(exact, abs=tolerance)
    assert np.abs(returns[:, None] - [0, 2, 4, 6]).min(1) @ chances < 0.15
    assert dqn.predict(state, 0).tolist() == pytest.approx([0, 2.5], abs=0.15)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Categorical(1, 1), "low must be below high"),
        (lambda: Categorical(-1, 1).replace(low="1e1"), "low must be below high"),
        (lambda: Categorical(0, np.inf), "high"),
        (lambda: Categorical(0, 1, atoms=1), "atoms"),
        (lambda: Quantile(0), "count"),
        (lambda: rainbow.Config(fa.ActionInput(fa.Neural(Through()), 2)), "not ActionInput"),
    ],
)
def test_a_distribution_that_cannot_work_is_refused(build, message):
    with pytest.raises(fa.InputError, match=message):
        build()


def test_returns_beyond_the_support_are_clipped_and_a_sweep_says_so():
    bandit = fa.envs.FiniteMDP([[[0, 1]]], rewards=[[8]])
    config = configure(dqn, fa.Linear(fa.features.OneHot(1)), step_size=1)
    grid = {
        "distribution": {"narrow": Categorical(0, 2, 3), "wide": Categorical(0, 8, 3), "none": None}
    }
    run = functools.partial(fa.sweep, dqn, config, bandit, steps=300, points=2, progress=False)
    with pytest.warns(RuntimeWarning, match="1 of 3 runs support_clipping .* widen low and high"):
        results = run(grid=grid, measure={"q": lambda state: dqn.predict(state, 0)[0]})
    last = results.isel(seed=0, step=-1)
    assert last.q.values == pytest.approx([2, 8, 8], rel=0.01)
    np.testing.assert_allclose(last.support_clipping, [0.75, 0, np.nan], atol=1e-5)


def test_td_error_is_that_of_the_means():
    logits = np.log([[0.5, 0.25], [0.5, 0.75]])
    table = fa.Linear(fa.features.OneHot(2), initial=logits)
    state = start(dqn, dqn.Config(table, 0.5, distribution=Categorical(0, 4, 2)), 0, num_actions=1)
    assert dqn.td_error(state, step(0, 1.0, 1)) == pytest.approx(1 + 0.5 * 3 - 2)


@pytest.mark.parametrize("cumulative", [False, True])
def test_the_plot_shows_each_legal_action(cumulative):
    logits = np.log([[0.25], [0.75], [0.5], [0.5], [0.9], [0.1]])
    table = fa.Masked(fa.Linear(fa.features.OneHot(1), initial=logits), lambda _: LEGAL)
    state = start(dqn, configure(dqn, table, distribution=Categorical(0, 4, 2)), 0)
    ax = fa.analysis.plot_distribution(dqn, state, 0, cumulative=cumulative, actions="abc")
    assert [text.get_text() for text in ax.get_legend().texts] == ["a, mean 3", "c, mean 0.4"]
    heights = ax.lines[0].get_ydata()[1:] if cumulative else ax.patches[0].get_data().values
    assert heights == pytest.approx([0.25, 1 if cumulative else 0.75])
    scalar = dqn.init(dqn.Config(fa.Linear(fa.features.OneHot(1))), KEY, 0, 2)
    with pytest.raises(fa.InputError, match="only means"):
        fa.analysis.plot_distribution(dqn, scalar, 0)
