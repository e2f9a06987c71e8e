"""Each deep learner's preset on CartPole and Acrobot."""

from common import folder, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import dqn, munchausen, pqn, rainbow, recurrent_pqn

agents = [
    ("Rainbow", rainbow, None, 200_000),
    ("recurrent PQN", recurrent_pqn, None, 500_000),
    ("PQN", pqn, None, 500_000),
    ("Munchausen", munchausen, None, 300_000),
    ("prioritised", dqn, "prioritised", 300_000),
    ("noisy", dqn, "noisy", 300_000),
    ("C51", dqn, "c51", 300_000),
    ("QR-DQN", dqn, "quantile", 300_000),
    ("IQN", dqn, "iqn", 200_000),
]
solved_at = {"CartPole-v1": 475, "Acrobot-v1": -100}

for ax, (env, threshold) in zip(panels(2), solved_at.items(), strict=True):
    results = {}
    for name, learner, preset, steps in size(agents, agents[:1]):
        results[name] = fa.sweep(
            learner,
            fa.presets.config(learner, env, preset=preset, steps=steps),
            env,
            seeds=size(10, 2),
            steps=size(steps, 100),
            points=10,
            measure={"greedy_return": fa.greedy_return(learner, env, episodes=20)},
            out=folder(f"family-{name}-{env}"),
        )
        last = results[name].greedy_return[:, -1]
        print(
            f"{name} on {env}: median greedy return {last.median(skipna=False):.0f}; "
            f"{int((last >= threshold).sum())} of {len(last)} seeds reach {threshold}"
        )
    fa.analysis.plot_curves(results, "greedy_return", band=None, ax=ax).set(title=env)
save()
