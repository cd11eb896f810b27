"""Many instruments in one account: the step for each position, and the equity and limits that they share."""
