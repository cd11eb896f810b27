"""Backtests, sweeps and the verdict, for a portfolio."""
