"""Files, tables and formulas, turned into blocks of arrays."""
