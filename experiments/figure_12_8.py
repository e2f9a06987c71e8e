"""True online TD(λ) on the 19-state random walk."""

from walk_19 import study

from jaxrl_fa.prediction import true_online_td

study(true_online_td, "True online TD(λ)", step_size=0.4, expected=0.253)
