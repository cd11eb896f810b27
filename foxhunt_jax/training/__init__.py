"""Walk-forward training: folds, the driver and checkpoints."""
