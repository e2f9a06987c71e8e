"""How an error and a direction become a change of the weights."""

from jaxrl_fa.step_rules.base import Step, StepRule
from jaxrl_fa.step_rules.meta_descent import IDBD, Autostep
from jaxrl_fa.step_rules.obgd import ObGD
from jaxrl_fa.step_rules.optimizers import Optimizer

__all__ = ["IDBD", "Autostep", "ObGD", "Optimizer", "Step", "StepRule"]
