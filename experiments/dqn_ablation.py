"""DQN with replay and fixed targets, with each alone, and with neither.

Acrobot has the order that Mnih et al. (2015) found on Atari. CartPole does not: with replay and no
fixed targets, its values overshoot 100, which no policy can earn. Capping the targets tests that.
"""

import jax.numpy as jnp
from common import folder, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn


def capped(state, batch, discounts):
    best = state.target_values(batch.next_obs).max(1)
    return batch.reward + discounts * jnp.minimum(best, 1 / (1 - state.config.gamma))


both = dqn.Config(fa.Neural(fa.networks.MLP()), train_period=4)
# Without replay, a minibatch is the transitions since the last one, so no data goes unused.
configs = {
    "both": both,
    "replay alone": both.replace(target_period=1),
    "fixed targets alone": both.replace(replay_capacity=4),
    "neither": both.replace(replay_capacity=4, target_period=1),
}
with_cap = configs | {"replay alone, capped": configs["replay alone"].replace(target=capped)}

axes = panels(3)
for ax, env, each in zip(axes, ("Acrobot-v1", "CartPole-v1"), (configs, with_cap), strict=False):
    results = {
        name: fa.sweep(
            dqn,
            config,
            env,
            seeds=size(20, 2),
            steps=size(200_000, 100),
            points=40,
            track={"greatest_value": lambda state, t: dqn.predict(state, t.obs).max()},
            out=folder(f"ablation-{env}-{name}"),
        )
        for name, config in list(each.items())[size(0, -1) :]
    }
    for name, sweep in results.items():
        print(env, name, *fa.analysis.summary(sweep))
    fa.analysis.plot_curves(results, ax=ax).set(title=env)

for name, sweep in results.items():
    axes[2].plot(sweep.step, sweep.greatest_value.median("seed", skipna=False), label=name)
axes[2].axhline(100, color="black", linestyle=":", label="the most that can be earned")
axes[2].set(title="CartPole-v1", xlabel="step", ylabel="median of max q̂(S, a)")
axes[2].locator_params(axis="x", nbins=5)
axes[2].legend(fontsize="small")
save()
