"""Tells values that have seen the future from values that predict it, by the values alone."""
