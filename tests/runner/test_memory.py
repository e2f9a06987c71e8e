"""Agents with memory see each step once, in order, and start each episode with nothing."""

import types
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, q_learning, sarsa
from tests.support import KEY, sweep

pytestmark = pytest.mark.optimised


class Quiz(fa.envs.Env):
    """Shows nothing, and pays 1 for naming how many steps have passed. It ends after three."""

    num_actions = 8

    def __init__(self, end="terminated"):
        self.end = end

    def reset(self, key):
        return 0, jnp.zeros((1, 1, 1))

    def step(self, key, time, action):
        flags = {"terminated": False, self.end: time == 2}
        return fa.envs.Outcome(time + 1, jnp.zeros((1, 1, 1)), action == time, **flags)


class Counting:
    """Its state is the number of steps that it remembers, which is also its action."""

    def init(self, config, key, obs, num_actions):
        return 0

    def predict(self, count, obs):
        return jax.nn.one_hot(count, 8)

    def act(self, count, key, obs):
        return count

    def observe(self, count, t):
        return jnp.where(t.done, 0, count + 1)

    update = observe


class Needs(fa.Settings):
    needs = ("action", "next_action")


@pytest.mark.parametrize(
    ("end", "next_actions"), [("terminated", [1, 2, 0]), ("truncated", [1, 2, 3])]
)
def test_next_action_is_chosen_after_the_step_is_seen(end, next_actions):
    track = {"a": lambda _, t: t.action, "next_a": lambda _, t: t.next_action}
    results = sweep(Counting(), Needs(), Quiz(end), steps=6, points=6, track=track)
    assert results.a[0].values.tolist() == [0, 1, 2] * 2
    assert results.next_a[0].values.tolist() == next_actions * 2


def test_training_and_evaluation_agree_at_every_place_in_an_episode():
    env = Quiz("truncated")
    measure = {
        "greedy": fa.greedy_return(Counting(), env, episodes=2),
        "count": lambda count: count,
    }
    results = sweep(Counting(), (), env, steps=6, points=6, measure=measure).isel(seed=0)
    assert results["count"].values.tolist() == [1, 2, 0] * 2
    assert results.episode_return.values[2::3].tolist() == [3, 3]
    assert results.greedy.values.tolist() == [3] * 6


def test_a_recording_has_memory_too(tmp_path):
    assert fa.analysis.save_gif(Counting(), jnp.int32(2), Quiz(), tmp_path / "quiz.gif") == 3


class WithCue(fa.learner.State):
    cue: jax.Array

    def seen_as(self, obs):
        return jnp.where(obs[2] != 0, obs[2], self.cue)[None] * (obs[0] < 0.3)


def observe_cue(state, t):
    return state.replace(cue=jnp.where(t.done, 0, jnp.where(t.obs[2] != 0, t.obs[2], state.cue)))


@fa.learner.update_rule
def learn_last_step(state, t):
    error = t.terminated * (t.reward - state.value(t.obs, t.action))
    return observe_cue(state.ascend(error, state.gradient(t.obs, t.action)), t)


def test_memory_chain():
    agent = types.SimpleNamespace(
        init=lambda config, key, obs, num_actions: WithCue.create(
            config, key, obs[:1], num_actions, cue=jnp.zeros(())
        ),
        update=learn_last_step,
        observe=observe_cue,
        act=fa.learner.act,
        predict=fa.learner.predict,
    )
    config = q_learning.Config(fa.Linear(lambda x: x[:1]), step_size=0.1, epsilon=0.02)
    env = "MemoryChain-bsuite"
    measure = {"greedy": fa.greedy_return(agent, env, episodes=20)}
    results = sweep(agent, config, env, seeds=2, steps=60_004, points=2, measure=measure)
    # An answer is wrong with chance ε / 2. Over 10,000 episodes the standard error is 0.002.
    assert results.episode_return[:, -1].mean() == pytest.approx(0.98, abs=0.01)
    assert (results.greedy == 1).all()


def test_a_learners_own_predict_chooses_the_actions():
    bandit = fa.envs.FiniteMDP([[[0, 1], [0, 1]]], rewards=[[1, 3]])
    state = sarsa.init(sarsa.Config(fa.Linear(fa.features.OneHot(1))), KEY, 0, 2)
    biased = types.SimpleNamespace(
        act=sarsa.act, predict=lambda s, obs: s.values(obs) + np.arange(2)
    )
    assert (fa.evaluate(biased, state, bandit, KEY, episodes=30) == 3).all()


class Large(NamedTuple):
    dqn: dqn.State
    count: jax.Array


def test_episodes_share_the_weights_and_the_replay():
    config = dqn.Config(fa.Linear(fa.features.OneHot(100_000)), replay_capacity=100_000)
    state = Large(jax.eval_shape(lambda: dqn.init(config, KEY, 0, 8)), jnp.int32(0))
    agent = types.SimpleNamespace(
        act=None,
        predict=lambda state, obs: dqn.predict(state.dqn, state.count),
        observe=jax.jit(lambda state, t: state._replace(count=Counting().observe(state.count, t))),
    )
    evaluate = jax.jit(lambda state: fa.evaluate(agent, state, Quiz(), KEY, episodes=16))
    # The smallest column of the replay takes 100 kB, and the weights 3.2 MB.
    assert evaluate.lower(state).compile().memory_analysis().temp_size_in_bytes < 50_000


@pytest.mark.parametrize(
    ("observe", "message"),
    [(lambda count, t: None, "of the structure"), (lambda count, t: count / 2, "from int32")],
)
def test_an_observe_that_changes_the_form_of_the_state_is_refused(observe, message):
    agent = Counting()
    agent.observe = observe
    with pytest.raises(fa.InputError, match=f"observe .*{message}"):
        fa.evaluate(agent, jnp.int32(0), Quiz(), KEY)


def test_one_memory_for_several_environments_is_refused():
    config = dqn.Config(fa.Linear(fa.features.Identity()), num_envs=2)
    with pytest.raises(fa.InputError, match=r"observe .* needs num_envs=1"):
        sweep(Counting(), config, Quiz(), steps=4)
