"""Models of coming moves, fitted anew for each fold."""
