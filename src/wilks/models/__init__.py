"""Losses and their derivatives. No floor above this one names a family."""
