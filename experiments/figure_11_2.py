"""Semi-gradient TD diverges on Baird's counterexample, with samples and without."""

import baird
import numpy as np
from common import landmark, panels, save

from jaxrl_fa.prediction import td0

sampled, expected = baird.sampled(td0, step_size=0.01), baird.expected(step_size=0.01)
landmark("sampled, median w8", np.median(sampled[:, -1, 7]), "about 326")
for i, value in (1, 114.433716), (7, 6.850030), (8, 335.001209):
    landmark(f"expected, w{i}", expected[-1, i - 1], value)
left, right = panels(2)
baird.draw(left, sampled[0], "Semi-gradient off-policy TD", "steps")
baird.draw(right, expected, "Semi-gradient DP", "sweeps")
save()
