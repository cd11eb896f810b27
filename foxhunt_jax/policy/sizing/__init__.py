"""From a signal for each instrument to whole contracts, under the risk target and the caps of one account."""
