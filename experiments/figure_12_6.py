"""TD(λ) on the 19-state random walk."""

from walk_19 import study

from jaxrl_fa.prediction import td_lambda

study(td_lambda, "TD(λ)", step_size=0.3, expected=0.261)
