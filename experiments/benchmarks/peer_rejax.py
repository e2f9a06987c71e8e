"""rejax's side of a workload: the same network and updates, with evaluation and double Q turned off."""

import sys

import flax.linen as nn
import jax
import rejax
import timing
from rejax.evaluate import evaluate
from rejax.networks import DiscreteQNetwork, EpsilonGreedyPolicy
from workloads import DQN, IQN_LEVELS, WORKLOADS, capacity


class MinAtar(DiscreteQNetwork):
    @nn.compact
    def __call__(self, obs):
        x = self.activation(nn.Conv(16, (3, 3), padding="VALID")(obs))
        return nn.Dense(self.action_dim)(self.activation(nn.Dense(128)(x.reshape(len(x), -1))))


name, seeds = sys.argv[1], int(sys.argv[2])
steps, tries = (int(sys.argv[3]), 1) if sys.argv[3:] else (WORKLOADS[name].peer_steps, 3)
common = {"total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True}
if name == "pqn":
    algorithm = rejax.PQN.create(
        env="Breakout-MinAtar",
        num_envs=128,
        num_steps=32,
        num_minibatches=32,
        num_epochs=2,
        td_lambda=0.65,
        learning_rate=5e-4,
        **common,
    )
else:
    levels = {"num_tau_samples": IQN_LEVELS, "num_tau_prime_samples": IQN_LEVELS}
    kind, own = (rejax.IQN, levels) if name == "iqn" else (rejax.DQN, {"ddqn": False})
    algorithm = kind.create(
        env="Breakout-MinAtar" if "minatar" in name else "CartPole-v1",
        agent_kwargs={"activation": "relu"},
        learning_rate=DQN["step_size"],
        buffer_size=capacity(name),
        fill_buffer=DQN["learning_starts"],
        target_update_freq=DQN["target_period"],
        exploration_fraction=min(DQN["exploration"] / steps, 1),
        batch_size=128 if name == "dqn-wide" else 32,
        num_envs=10 if name == "dqn-wide" else 1,
        polyak=0.0,
        **own,
        **common,
    )
if name == "pqn" or "minatar" in name:
    agent = algorithm.agent
    algorithm = algorithm.replace(
        agent=EpsilonGreedyPolicy(MinAtar)((), agent.activation, agent.action_dim)
    )
algorithm = algorithm.replace(eval_callback=lambda *_: 0.0)

keys = jax.random.split(jax.random.PRNGKey(0), seeds)
training = jax.jit(jax.vmap(lambda key: algorithm.train(key)[0].q_ts.params))
compiling, train = timing.seconds(lambda: training.lower(keys).compile())
best, weights = timing.best_of(tries, lambda: jax.block_until_ready(train(keys)))


def score(params, key):
    def act(obs, key):
        return algorithm.agent.apply(params, obs[None], key, epsilon=0.05, method="act")[0]

    return evaluate(act, key, algorithm.env, algorithm.env_params, 32, 500)[1].mean()


timing.report(
    rate=seeds * steps / best,
    compile=compiling,
    score=float(jax.jit(jax.vmap(score))(weights, keys).mean()),
)
