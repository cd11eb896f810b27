"""The back end for a CPU: Numba walks the bars and calls SIMD code that is generated from the step."""
