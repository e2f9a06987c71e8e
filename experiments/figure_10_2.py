"""Learning curves of SARSA on mountain car."""

import mountain_car
from common import landmark, panels, save

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa

# A run that rocks in the valley for ever would end its curve, so such an episode is cut short.
env = fa.envs.make("MountainCar-v0", max_steps=10_000)
results = mountain_car.sweep(sarsa, episodes=500, alphas=[0.1, 0.2, 0.5], env=env)
print("episodes cut short:", int((results.episode_length == env.max_steps).sum()))
for first, last, expected in (
    (1, 1, "1565 ± 54"),
    (100, 100, "140.5 ± 2.2"),
    (401, 500, "118.1 ± 0.3"),
    (1, 50, "283.1 ± 0.4"),
):
    length = mountain_car.mean_length(results, alpha=0.5, episode=slice(first, last))
    landmark(f"steps in episodes {first} to {last}", length, expected)
fa.analysis.plot_curves(results, "episode_length", ax=panels()).set(yscale="log", ylim=(100, 1000))
save()
