"""The direct learner, which follows the gradient of a portfolio's Sharpe ratio after costs."""
