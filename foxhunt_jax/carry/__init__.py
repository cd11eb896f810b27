"""Statistics that a learner carries from step to step, and across the fold boundary."""
