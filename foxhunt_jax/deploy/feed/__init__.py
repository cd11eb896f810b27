"""Bars as a live feed delivers them, checked one at a time."""
