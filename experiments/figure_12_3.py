"""The off-line λ-return algorithm on the 19-state random walk. Returns come before any update."""

from walk_19 import study

from jaxrl_fa.prediction import lambda_return

study(lambda_return, "The off-line λ-return algorithm", step_size=0.4, expected=0.262)
