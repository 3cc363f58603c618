"""Tests, intervals, calibration, power and scans, for any model."""
