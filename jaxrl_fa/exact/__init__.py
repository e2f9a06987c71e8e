"""Exact answers for finite problems, and rollout estimates for the rest, to measure learners against."""

from jaxrl_fa.exact.answers import Answers
from jaxrl_fa.exact.expected import expected_updates
from jaxrl_fa.exact.problem import Problem
from jaxrl_fa.exact.rollouts import Rollouts

__all__ = ["Answers", "Problem", "Rollouts", "expected_updates"]
