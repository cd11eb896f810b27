"""The reference back end, in plain JAX. It runs on any device."""
