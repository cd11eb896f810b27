"""Runs and backtests side by side, from their folders."""
