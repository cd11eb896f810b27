"""Files to checked bars, rolls and features."""
