"""One-step emphatic TD converges in expectation on Baird's counterexample."""

import baird
from common import landmark, panels, save

weights = baird.expected(step_size=0.03, method="emphatic")
for i, multiple in (1, 1), (7, 4), (8, -2):
    landmark(f"w{i}", weights[-1, i - 1], f"{multiple * 22 / 13:.5g}")
baird.draw(panels(), weights, "Expected emphatic TD", "sweeps", with_errors=True)
save()
