"""Each part equals an oracle, and every learner either takes a part or refuses it by name."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, expected_sarsa, fitted_q, pqn, q_learning, sarsa
from jaxrl_fa.prediction import td0, td_lambda
from tests import oracles
from tests.learners import parts
from tests.learners.comparing import pair, weights
from tests.learners.test_contract import TILES, types
from tests.support import (
    BATCH,
    CONTROL,
    KEY,
    LEARNERS,
    PROMPT,
    fields,
    random_steps,
    scan,
    stack,
    start,
    step,
    sweep,
)

PREDICTION = set(LEARNERS) - set(CONTROL)
OWN_STEPS = {"true-online-td", "true-online-sarsa", "gradient-td", "stream-q", "lstd", "lspi"}
OWN_STEPS |= {"swift-td", "qrc"}
DQNS = {"dqn", "rainbow", "munchausen"}
ALL_BUT_DQN = set(LEARNERS) - DQNS
# Each part, and the learners that refuse it.
PARTS = {
    "exploration": (parts.Counting(), PREDICTION),
    "step_rule": (parts.Normalised(), OWN_STEPS),
    "priorities": (parts.Greatest(), ALL_BUT_DQN - {"replay-td"}),
    "gradient_steps": (2, ALL_BUT_DQN - {"replay-td"}),
    "distribution": (parts.Quantiles(), ALL_BUT_DQN),
    "target": (parts.munchausen, ALL_BUT_DQN),
    "loss": (lambda values, targets: abs(values - targets), ALL_BUT_DQN),
    "target_policy": (fa.policies.Softmax(), set(LEARNERS) - {"expected-sarsa"}),
}
STORING = {*DQNS, "replay-td", "pqn", "recurrent-pqn"} | {
    n for n in LEARNERS if "monte" in n or "return" in n
}
STEPS = random_steps(12, ends=["", "", "terminated", "", "", "truncated"] * 2)


def configure(learner, approximator=TILES, **settings):
    prompt = {name: x for name, x in PROMPT.items() if name in fields(learner) - {"optimizer"}}
    if "step_rule" not in settings and "optimizer" in fields(learner):
        prompt["optimizer"] = "sgd"
    return learner.Config(approximator, **prompt | settings)


def learn(learner, config, steps=STEPS):
    """The first weights, and the last state."""
    state = start(learner, config, steps[0].obs)
    return weights(state), jax.jit(scan, static_argnums=0)(learner, state, stack(steps))


@pytest.mark.parametrize("field", PARTS)
@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_takes_a_part_or_refuses_it_by_name(name, field):
    learner, (part, refused_by) = LEARNERS[name], PARTS[field]
    if name in refused_by:
        with pytest.raises(TypeError, match=field):
            configure(learner, **{field: part})
        with pytest.raises(fa.InputError, match=field):
            configure(learner).replace(**{field: part})
        return
    if field == "target" and name != "dqn":
        with pytest.raises(fa.InputError, match="target"):
            configure(learner, target=part)
        return
    config = configure(learner, **{field: part})
    state = jax.eval_shape(lambda: start(learner, config, STEPS[0].obs))
    transition = stack(STEPS) if name in BATCH else STEPS[0]
    both = jax.tree.map(lambda x: jax.ShapeDtypeStruct((2, *x.shape), x.dtype), state)
    assert types(jax.eval_shape(jax.vmap(learner.update, (0, None)), both, transition)) == types(
        both
    )
    if name in CONTROL:
        assert jax.eval_shape(learner.act, state, KEY, STEPS[0].obs).shape == ()
        assert jax.eval_shape(learner.predict, state, STEPS[0].obs).shape == (3,)


@pytest.mark.parametrize("field", ["discount", "extras"])
@pytest.mark.parametrize("name", sorted(set(LEARNERS) - set(BATCH)))
def test_a_discount_or_extras_is_refused_by_name_where_it_would_be_lost(name, field):
    learner = LEARNERS[name]
    transition = STEPS[0].replace(**{field: 0.5 if field == "discount" else {"note": [1.0, 2]}})

    def update(**settings):
        config = configure(learner, **settings)
        return jax.eval_shape(lambda: learner.update(start(learner, config, [0, 0.0]), transition))

    if name in STORING or (name, field) == ("differential-sarsa", "discount"):
        with pytest.raises(fa.InputError, match=f"Transition.{field}"):
            update()
    else:
        assert update().step.shape == ()
    if name in STORING:
        room = (
            {"variable_discount": True} if field == "discount" else {"extras": {"note": [0.0, 0]}}
        )
        assert update(**room).step.shape == ()


@pytest.mark.parametrize("name", LEARNERS)
def test_unused_parts_add_nothing_to_the_tree_that_orbax_saves(name):
    config = LEARNERS[name].Config(TILES) if name == "rainbow" else configure(LEARNERS[name])
    state = jax.eval_shape(lambda: start(LEARNERS[name], config, [0, 0.0]))
    paths = jax.tree.leaves_with_path(state, is_leaf=lambda node: node is None)
    names = {getattr(key, "name", "") for path, leaf in paths if leaf is None for key in path}
    assert not names & {
        *PARTS,
        "discount",
        "extras",
        "noise",
        "exploration_state",
        "priority_state",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"exploration": parts.Counting(), "epsilon": 0.3},
            "exploration takes the place of epsilon",
        ),
        ({"step_rule": parts.Normalised(), "optimizer": "rmsprop"}, "place of optimizer"),
        ({"target": parts.munchausen, "double": True}, "place of double"),
        ({"distribution": parts.Quantiles(), "loss": "huber"}, "place of loss"),
        ({"exploration": parts.Counting}, r"write Counting\(...\)"),
        ({"exploration": parts.Normalised()}, "derives from fa.Settings and Exploration"),
        ({"extras": ["log_p"]}, "dict from names to example arrays"),
        ({"target": lambda _, batch, __: batch.reward[:, None]}, "one number for each"),
        ({"loss": lambda values, targets: (values - targets).sum()}, "one number for each"),
    ],
)
def test_parts_that_cannot_work_are_refused(settings, message):
    with pytest.raises(fa.InputError, match=message):
        jax.eval_shape(dqn.update, start(dqn, configure(dqn, **settings), [0, 0.0]), STEPS[0])


def test_a_discount_out_of_range_is_refused():
    with pytest.raises(fa.InputError, match="discount must be from 0 to 1"):
        td0.update(start(td0, configure(td0), [0, 0.0]), STEPS[0].replace(discount=1.5))


def table_of(*q, legal=None):
    table = fa.Linear(fa.features.OneHot(1), initial=np.array(q)[:, None])
    return table if legal is None else fa.Masked(table, lambda _: jnp.array(legal, bool))


def frequencies(config, actions):
    state = q_learning.init(config, KEY, 0, actions)
    return (
        np.bincount(q_learning.act(state, KEY, np.zeros(40_000, int)), minlength=actions) / 40_000
    )


@pytest.mark.parametrize(
    ("temperature", "expected"),
    [(2, np.exp([0, 0.5, -np.inf, 0.5])), (0, [0, 1, 0, 1]), (1e-30, [0, 1, 0, 1])],
)
def test_softmax_acts_by_its_equation_and_only_legally(temperature, expected):
    table = table_of(1000, 1001, 2000, 1001, legal=[1, 1, 0, 1])
    found = frequencies(q_learning.Config(table, exploration=fa.policies.Softmax(temperature)), 4)
    np.testing.assert_allclose(found, expected / np.sum(expected), atol=0.01)
    assert found[2] == 0


class Fixed(fa.policies.EpsilonGreedy):
    chances: tuple = ()

    def probabilities(self, q, now):
        return jnp.array(self.chances)


def test_an_exploration_cannot_take_an_illegal_action_or_hide_bad_probabilities():
    table = table_of(0, 0, 0, legal=[1, 0, 1])
    found = frequencies(q_learning.Config(table, exploration=Fixed(chances=(1, 5, 3))), 3)
    np.testing.assert_allclose(found, [0.25, 0, 0.75], atol=0.01)
    for chances in (0, 1, 0), (-1, 0, 2), (np.nan, 0, 1):
        with pytest.raises(fa.InputError, match="exploration's probabilities"):
            frequencies(q_learning.Config(table, exploration=Fixed(chances=chances)), 3)
    config = q_learning.Config(fa.Linear(fa.features.Identity()), exploration=Fixed(chances=(0, 0)))
    with pytest.raises(fa.InputError, match="exploration's probabilities"):
        fa.train(q_learning, config, "CartPole-v1", steps=5)


@pytest.mark.parametrize(
    ("learner", "settings"), [(sarsa, {}), (pqn, {"num_envs": 4}), (fitted_q, {})]
)
def test_an_exploration_observes_each_transition_once_and_is_open_to_a_grid(learner, settings):
    table = fa.Linear(fa.features.Identity())
    config = configure(learner, table, exploration=parts.Counting(), **settings)
    measure = {"counts": lambda state: state.exploration_state}
    grid = {"exploration.power": [0, 10]}
    options = {"steps": 40, "points": 1, "seeds": 2, "grid": grid, "measure": measure}
    counts = sweep(learner, config, "CartPole-v1", **options).counts.values
    assert (counts.sum(-1) == 40).all()
    assert (np.ptp(counts[1], axis=-1) <= 8).all()


def test_expected_sarsa_bootstraps_from_its_target_policy():
    def softmax_value(m, w, t):
        q = m.q(w, t.next_obs)
        return 0 if t.terminated else q @ np.exp(q / 0.5) / np.exp(q / 0.5).sum()

    model, approximator = pair("tiles")
    steps = [t.replace(ratio=1.0) for t in STEPS]
    for field in "target_policy", "exploration":
        config = configure(expected_sarsa, approximator, **{field: fa.policies.Softmax(0.5)})
        w, state = learn(expected_sarsa, config)
        expected = oracles.td0(model, w, config, steps, softmax_value)
        np.testing.assert_allclose(weights(state), expected, atol=1e-5)


@pytest.mark.parametrize("kind", ["tiles", "network"])
def test_a_step_rule_sees_the_error_the_gradient_and_the_trace(kind):
    model, approximator = pair(kind, is_control=False)
    config = configure(td_lambda, approximator, step_size=0.3, step_rule=parts.Normalised(2))
    w, state = learn(td_lambda, config)
    squares = 0 * w
    for episode, _ in oracles.episodes([t.replace(action=0, next_action=0) for t in STEPS]):
        z = 0 * w
        for t in episode:
            x = model.grad(w, t.obs, 0)
            z, squares = t.ratio * (config.gamma * config.lam * z + x), squares + x**2
            w = w + 0.3 * oracles.delta(model, w, config, t) * z / np.sqrt(2 + squares)
    np.testing.assert_allclose(weights(state), w, atol=1e-4)


def test_a_step_rule_that_returns_the_wrong_things_is_named():
    class Swapped(fa.Settings, fa.step_rules.StepRule):
        def update(self, memory, params, step):
            return params, memory

    with pytest.raises(fa.InputError, match=r"Swapped\.update must return its memory and"):
        learn(td0, configure(td0, step_rule=Swapped()))


def test_a_munchausen_target_and_a_loss_of_ones_own():
    model, approximator = pair("network")
    own = {"target": parts.munchausen, "loss": lambda q, y: jnp.log(jnp.cosh(q - y))}
    w, state = learn(dqn, configure(dqn, approximator, step_size=0.1, target_period=5, **own))
    target = w
    for count, t in enumerate(STEPS, 1):
        pi, later = np.exp(model.q(target, t.obs) / 0.5), model.q(target, t.next_obs)
        next_pi = np.exp(later / 0.5) / np.exp(later / 0.5).sum()
        y = t.reward + 0.9 * max(0.5 * np.log(pi[t.action] / pi.sum()), -1)
        y += 0.99 * (not t.terminated) * next_pi @ (later - 0.5 * np.log(next_pi))
        w = w + 0.1 * np.tanh(y - model.v(w, t.obs, t.action)) * model.grad(w, t.obs, t.action)
        target = target if count % 5 else w
    np.testing.assert_allclose(weights(state), w, atol=1e-4)


def test_extras_survive_replay_and_are_those_of_a_stretchs_first_step():
    table = fa.Linear(fa.features.OneHot(3))
    own = {"target": lambda _, batch, __: batch.extras["goal"], "extras": {"goal": 0.0}}
    config = configure(dqn, table, step_size=1, batch_size=1, replay_capacity=2, n=2, **own)
    steps = [step(i % 3, 0.0, (i + 1) % 3, extras={"goal": 5.0 + i % 3}) for i in range(60)]
    assert learn(dqn, config, steps)[1].params[0].tolist() == [5, 6, 7]


def test_priorities_choose_the_minibatch_weigh_it_and_are_told_its_errors():
    model, approximator = pair("tiles")
    sizes = {"step_size": 0.2, "replay_capacity": 5, "batch_size": 3, "target_period": 1}
    config = configure(dqn, approximator, priorities=parts.Greatest(), **sizes)
    w, state = learn(dqn, config)
    errors, held = np.full(5, -1.0), {}
    for count, t in enumerate(STEPS):
        errors[count % 5], held[count % 5] = 1e6, t
        before = w
        for rank, index in enumerate(np.argsort(-errors)[: min(3, len(held))]):
            t = held[index]
            delta = oracles.delta(model, before, config, t, oracles.best_value)
            w = w + 0.2 * 0.5**rank * delta * model.grad(before, t.obs, t.action) / 3
            errors[index] = abs(delta)
    np.testing.assert_allclose(weights(state), w, atol=1e-5)
    np.testing.assert_allclose(state.priority_state, errors, atol=1e-5)


@pytest.mark.parametrize("double", [False, True])
def test_a_distribution_of_ones_own_under_a_mask(double):
    first = np.random.default_rng(0).normal(size=(6, 2))
    legal = np.array([True, False, True])
    table = fa.Masked(fa.Linear(fa.features.Identity(), initial=first), lambda _: jnp.array(legal))
    own = {"distribution": parts.Quantiles(), "double": double, "target_period": 100}
    steps = [t.replace(action=2 * (t.action % 2)) for t in STEPS]
    _, state = learn(dqn, configure(dqn, table, step_size=0.5, **own), steps)
    w, target = first.reshape(3, 2, 2).copy(), first.reshape(3, 2, 2)
    for t in steps:
        means = ((w if double else target) @ t.next_obs).mean(1)
        best = np.where(legal, means, -np.inf).argmax()
        y = t.reward + 0.99 * (not t.terminated) * target[best] @ t.next_obs
        below = (y[:, None] < w[t.action] @ t.obs).mean(0)
        w[t.action] += 0.5 * np.outer([0.25, 0.75] - below, t.obs)
    np.testing.assert_allclose(weights(state), w.ravel(), atol=1e-5)
    expected = np.where(legal, w.sum(2).mean(1), -np.inf)
    np.testing.assert_allclose(dqn.predict(state, np.ones(2)), expected, atol=1e-5)


def test_a_learner_of_ones_own_has_its_name_in_the_results():
    mine = fa.learner.ForControl("Mine", q_learning.update)
    config = q_learning.Config(fa.Linear(fa.features.Identity()))
    assert sweep(mine, config, "CartPole-v1", steps=2).learner == "Mine"


class Dropping(nn.Module):
    """Each of its two inputs is doubled or dropped."""

    @nn.compact
    def __call__(self, x):
        return nn.Dropout(0.5, deterministic=False)(x)


@pytest.mark.parametrize("name", ["sarsa", "q-lambda", "dqn", "pqn", "fitted-q"])
def test_noise_is_drawn_anew_to_act_and_to_learn_and_is_off_in_predict(name):
    learner, obs = LEARNERS[name], np.array([1.0, -1.0])
    sizes = {"batch_size": 1} if "batch_size" in fields(learner) else {}
    config = configure(learner, fa.Neural(Dropping()), epsilon=0, **sizes)
    state = start(learner, config, obs, num_actions=2)
    head = {"kernel": jnp.array([[1.0, 0], [0, -1.5]]), "bias": jnp.array([0.1, 0])}
    state = state.replace(params=state.params | {"head": head})
    assert learner.predict(state, obs).tolist() == pytest.approx([1.1, 1.5])
    # Action 1 is the better one unless its input is dropped.
    assert learner.act(state, KEY, np.tile(obs, (4000, 1))).mean() == pytest.approx(0.5, abs=0.03)

    transition = step(obs, 9.0, obs, "terminated")
    transition = stack([transition]) if name in BATCH else transition

    def learn_from(key):
        fresh = learner.init(config, key, obs, num_actions=2).replace(params=state.params)
        return learner.update(fresh, transition).params

    learnt = jax.jit(jax.vmap(learn_from))(jax.random.split(KEY, 400))
    has_moved = learnt["head"]["kernel"][:, 0, 0] != 1
    assert has_moved.mean() == pytest.approx(0.5, abs=0.1)


class Fading(fa.envs.Env):
    """One state that pays 1 for ever, under a discount of ½."""

    num_actions = 1

    def reset(self, key):
        return (), jnp.zeros((), jnp.int32)

    def step(self, key, state, action):
        return fa.envs.Outcome(state, jnp.zeros((), jnp.int32), 1.0, False, False, discount=0.5)


@pytest.mark.parametrize("name", ["td-lambda", "dqn", "lspi"])
def test_an_environments_discount_reaches_the_learner(name):
    learner = LEARNERS[name]
    own = {"step_size": 0.3, "variable_discount": True}
    settings = {field: value for field, value in own.items() if field in fields(learner)}
    config = configure(learner, fa.Linear(fa.features.OneHot(1)), gamma=0.8, **settings)
    state = fa.train(learner, config, Fading(), steps=200)
    assert learner.predict(state, 0).item() == pytest.approx(1 / (1 - 0.8 * 0.5), abs=1e-3)
