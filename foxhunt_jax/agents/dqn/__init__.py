"""A branching, dueling, double DQN with a C51 head, and its optional heads.

Values are in half-supports: C51's atoms run from −1 to 1, where 0 is the mean value and 1 is `DQNLearner.unit` dollars
above it. A round is the `dqn.batches` updates that follow one rollout.
"""
