"""A trained policy at work: its live account, its state file and its export."""
