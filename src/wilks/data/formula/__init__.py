"""Formulas: from text and a table to rows of arrays, with the names and column order of formulaic."""

from wilks.data.formula.reader import read_design, read_regression

__all__ = ["read_design", "read_regression"]
