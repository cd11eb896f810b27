"""Walk-forward training of one policy for many instruments."""
