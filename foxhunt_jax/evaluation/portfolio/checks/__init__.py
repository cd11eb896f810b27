"""The tests behind a portfolio's verdict: the null, the hurdles, look-ahead, the baselines and the stress test."""
