"""One Newton method, constraints, and the existence of the estimate."""
