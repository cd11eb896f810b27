"""A table's dates and times to instants."""
