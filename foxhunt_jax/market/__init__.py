"""What is traded, when it trades, and its bars."""
