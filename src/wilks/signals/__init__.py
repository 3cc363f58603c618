"""Spectra, noise models and the rules that count signals."""
