"""TDC is stable on Baird's counterexample, though its value error falls very slowly."""

import baird
from common import landmark, panels, save

from jaxrl_fa.prediction import gradient_td

settings = {"step_size": 0.005, "beta": 0.05, "method": "tdc"}
sampled, expected = baird.sampled(gradient_td, **settings), baird.expected(**settings)
value_error, bellman_error = baird.errors(expected[-1])
landmark("expected, root VE", value_error, 1.935465)
landmark("expected, root PBE", bellman_error, 0.007379)
left, right = panels(2)
baird.draw(left, sampled[0], "TDC", "steps", with_errors=True)
baird.draw(right, expected, "Expected TDC", "sweeps", with_errors=True)
save()
