"""The live account, as pure functions: each bar and each report from the broker gives a new `LiveAccount`."""
