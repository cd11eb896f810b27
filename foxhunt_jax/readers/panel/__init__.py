"""Bars, specifications, exchange rates and positions of many instruments."""
