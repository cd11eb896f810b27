"""From a scalar JAX function to a flat list of operations, which each back end writes in its own language."""
