"""What a policy sees of many instruments, as arrays of rows by instruments."""
