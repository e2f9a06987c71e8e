"""Afterstates against action values: the greedy player's exact chances against random play."""

import jax
import numpy as np
from common import landmark, panels, save, size

import jaxrl_fa as fa
from jaxrl_fa.control import q_learning
from jaxrl_fa.envs import tic_tac_toe

ax, games = panels(), size([100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000], [10, 20])
for name, afterstates in ("afterstates", True), ("action values", False):
    step_size = fa.schedules.InverseTime(0.5, steps=50_000)
    config = q_learning.Config(
        tic_tac_toe.approximator(afterstates), gamma=1, epsilon=0.5, step_size=step_size
    )
    chances = np.zeros((size(5, 2), len(games), 3))
    for seed, i in np.ndindex(chances.shape[:2]):
        state = fa.train(q_learning, config, "TicTacToe", seed=seed, episodes=games[i])
        chances[seed, i] = tic_tac_toe.outcome_probabilities(
            jax.tree_util.Partial(q_learning.predict, state)
        )
    wins = chances[..., 0].mean(0)
    landmark(
        f"{name}: games to win 97%",
        np.exp(np.interp(0.97, np.maximum.accumulate(wins), np.log(games))),
        "fewer with afterstates",
    )
    landmark(
        f"{name}: worst seed's last chance to win",
        chances[:, -1, 0].min(),
        "at most 191/192 = 0.99479",
    )
    landmark(f"{name}: worst seed's last chance to lose", chances[:, -1, 2].max(), 0)
    ax.semilogx(games, wins, ".-", label=name)
    ax.fill_between(games, chances[..., 0].min(0), chances[..., 0].max(0), alpha=0.2)
ax.axhline(191 / 192, color="grey", linestyle=":", label="best possible")
ax.set(xlabel="games", ylabel="exact chance to win (mean and range of seeds)")
ax.legend()
save()
