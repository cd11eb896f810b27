"""The back end for an NVIDIA GPU: hand-written Triton kernels call a function that is generated from the step."""
