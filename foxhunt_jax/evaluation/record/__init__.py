"""Orders replayed through the rule, and the record that they leave: equity, trades and figures."""
