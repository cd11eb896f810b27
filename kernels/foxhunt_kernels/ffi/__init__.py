"""The numba back end inside a jitted function: XLA calls the step's SIMD code through its foreign function interface.

Left to itself, XLA on a CPU computes most of the step again for each of its outputs.
"""
