"""All that reads the formats of earlier releases."""
