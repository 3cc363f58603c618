"""Tail probabilities, factorisations, designs, blocks and threads."""
