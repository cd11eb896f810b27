"""The learners and their networks."""
