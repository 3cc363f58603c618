"""Information criteria, and searches over sub-models and orders."""
