"""Recordings from arrays, tables and files, read a block at a time."""
