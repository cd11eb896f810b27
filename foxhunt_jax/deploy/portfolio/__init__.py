"""A portfolio run put to work: an order for each instrument, and the account that is kept between calls."""
