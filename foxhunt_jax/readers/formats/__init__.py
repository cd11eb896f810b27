"""Files of any format to tables."""
