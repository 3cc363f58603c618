"""The public calls: each validates, then delegates."""
