"""A small network, or its gradient, as one kernel that is generated from the JAX function of one row."""
