"""What a policy sees of the market."""
