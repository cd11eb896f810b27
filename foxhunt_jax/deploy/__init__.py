"""A trained policy at work: orders bar by bar, and export to ONNX."""
