"""What is known of a feed of bars, apart from any account."""
