"""A mask that comes with the observation is the same as one that `fa.Masked` works out from it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning, stream_q
from tests.support import (
    CONTROL,
    KEY,
    LEARNERS,
    Tanh,
    assert_close,
    configure,
    feed,
    random_steps,
    start,
    step,
)

LINEAR = fa.Linear(fa.features.Identity(), initial=1)


def legal(obs):
    return jnp.array([True, obs[0] > 0.5, obs[1] > 0.5])


def masked(obs):
    return fa.MaskedObs(obs, np.array([True, obs[0] > 0.5, obs[1] > 0.5]))


def values_after_some_steps(learner, config, show):
    steps = [
        t.replace(obs=show(t.obs), next_obs=show(t.next_obs), action=0, next_action=0)
        for t in random_steps(8, ends=["", "", "truncated", "", "", "", "", "terminated"])
    ]
    state = feed(learner, start(learner, config, steps[0].obs), steps)
    return learner.predict(state, show(np.array([0.2, 0.9])))


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_honours_it(name):
    learner, is_control = LEARNERS[name], name in CONTROL
    by_function = configure(learner, fa.Masked(LINEAR, legal) if is_control else LINEAR)
    values = values_after_some_steps(learner, configure(learner, LINEAR), masked)
    assert_close(values, values_after_some_steps(learner, by_function, lambda obs: obs))
    assert np.isfinite(values).tolist() == ([True, False, True] if is_control else True)


@pytest.mark.parametrize("kind", [fa.distributions.Quantile(3), fa.distributions.Implicit(2)])
def test_distributions_honour_it(kind):
    network = fa.Neural(Tanh(), dueling=True)
    by_function = configure(dqn, fa.Masked(network, legal), distribution=kind)
    assert_close(
        values_after_some_steps(dqn, configure(dqn, network, distribution=kind), masked),
        values_after_some_steps(dqn, by_function, lambda obs: obs),
    )


def test_stream_q_standardises_what_is_seen_and_not_the_mask():
    config = stream_q.Config(fa.Neural(Tanh()))
    state = start(stream_q, config, masked([0.0, 0.0]))
    for x in 1.0, 3.0:
        state = stream_q.update(state, step(masked([x, 0.0]), 0, masked([x, 0.0])))
    seen = state.seen_as(jax.tree.map(jnp.asarray, masked(np.array([2.0, 0.0]))))
    assert (seen.obs.tolist(), seen.legal.tolist()) == ([0, 0], [True, True, False])


def test_a_function_and_the_observations_mask_both_apply():
    config = q_learning.Config(fa.Masked(LINEAR, lambda obs: [False, True, True]))
    obs = masked(np.array([0.25, 1.0]))
    assert q_learning.predict(start(q_learning, config, obs), obs).tolist() == [
        -np.inf,
        -np.inf,
        1.25,
    ]


def test_the_uniform_policy_is_over_the_legal_actions():
    class Doors(fa.envs.Env):
        num_actions = 3

        def reset(self, key):
            return (), fa.MaskedObs(0, [True, False, True])

        def step(self, key, state, action):
            return fa.envs.Outcome(*self.reset(key), reward=0, terminated=False)

    counts = np.bincount(fa.collect(Doors(), KEY, 1000).action)
    assert (counts[1], counts[0]) == (0, pytest.approx(500, abs=60))
