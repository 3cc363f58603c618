"""Very many columns, each tested alone against one null fit. A block of them has the shape (columns, rows)."""
