"""Learners small enough for their weights to be worked out by hand."""

import numpy as np

import jaxrl_fa as fa
from tests.support import LEARNERS, configure, feed, start

IDENTITY = fa.features.Identity()


def table(*initial):
    return fa.Linear(fa.features.OneHot(len(initial)), initial=initial)


def weights_after(name, approximator, steps, **settings):
    learner = LEARNERS[name]
    config = configure(learner, approximator, regularization=0, **settings)
    return np.ravel(
        feed(learner, start(learner, config, steps[0].obs, num_actions=1), steps).params
    )
