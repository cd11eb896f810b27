"""Other markets and slower series, joined to the bars as of each close."""
