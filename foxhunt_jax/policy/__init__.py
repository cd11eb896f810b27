"""The one way from features and an account to an order."""
