"""The tests that a verdict rests on."""
