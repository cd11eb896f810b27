"""What is traded, and its bars."""
