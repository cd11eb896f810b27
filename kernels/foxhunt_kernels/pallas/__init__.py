"""The back end for a Hopper GPU with no Triton installed. It has a kernel for replays only."""
