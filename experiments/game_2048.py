"""2048 with afterstate values over four 6-tuples, learnt online and greedily."""

from common import folder, landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import sarsa
from jaxrl_fa.envs import game2048

tuples = size(game2048.SIX_TUPLES, game2048.FOUR_TUPLES)
config = sarsa.Config(game2048.approximator(tuples), gamma=1, epsilon=0, step_size=0.1 / 32)
games = size(100_000, 20)
track = {"wins_per_move": lambda _, t: t.terminated & (t.next_obs.max() >= 11)}
results = fa.sweep(sarsa, config, "2048", episodes=games, track=track, out=folder("2048"))
results["wins"] = results.wins_per_move * results.episode_length

for last, expected in (games // 10, "22,598"), (games, "68,664 with 91% wins"):
    window = results.sel(episode=slice(last - games // 100 + 1, last)).mean(skipna=False)
    landmark(
        f"after {last:,} games, {float(window.wins):.0%} wins, mean score",
        window.episode_return,
        expected,
    )
for ax, variable, label in zip(
    panels(2), ("episode_return", "wins"), ("score", "share that reach 2048"), strict=True
):
    fa.analysis.plot_curves(results, variable, smooth=size(1000, 2), ax=ax).set(
        xlabel="games", ylabel=label
    )
save()
