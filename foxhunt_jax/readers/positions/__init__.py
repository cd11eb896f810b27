"""A user's own positions, lined up with the bars."""
