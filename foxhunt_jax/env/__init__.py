"""The trading rule: one pure function advances one account by one bar."""
