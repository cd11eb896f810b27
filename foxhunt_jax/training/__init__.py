"""Walk-forward training, its evaluation and its results; and hyperparameter search."""
