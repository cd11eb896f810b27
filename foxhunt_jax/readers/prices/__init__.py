"""Prices that were never traded: placeholders and spikes."""
