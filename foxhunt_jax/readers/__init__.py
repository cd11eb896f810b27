"""Files and frames to checked bars and positions."""
