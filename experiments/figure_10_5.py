"""The policy and values that differential SARSA finds for access-control queuing."""

from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import differential_sarsa

config = differential_sarsa.Config(
    fa.Linear(fa.features.OneHot(44)), step_size=0.01, beta=0.01, epsilon=0.1
)
measure = {"q": lambda state: state.params}
results = fa.sweep(
    differential_sarsa,
    config,
    "AccessControl",
    seeds=size(30, 2),
    steps=size(2e6, 1000),
    points=2,
    measure=measure,
)
landmark(
    "reward per step in the second half",
    results.reward_per_step[:, -1].mean(skipna=False),
    "2.640 ± 0.001",
)

q = results.q[:, -1].mean("seed", skipna=False).values.reshape(2, 11, 4)
left, right = panels(2)
left.pcolormesh(range(1, 11), range(4), q.argmax(0)[1:].T, cmap="Greys", vmax=2)
left.set(
    title="Policy: grey accepts",
    xlabel="free servers",
    ylabel="priority",
    yticks=range(4),
    yticklabels=[1, 2, 4, 8],
)
right.plot(q.max(0), label=[f"priority {p}" for p in (1, 2, 4, 8)])
right.set(title="Differential value of the best action", xlabel="free servers")
right.legend()
save()
