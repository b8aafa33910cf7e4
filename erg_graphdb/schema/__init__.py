"""Inference and validation of column roles, ids, locations and weights.

`roles`, `positions` and `summary` need only names and arrays, and also serve a database's
properties. `parsing.parse_tables` applies them to the tables of files and DataFrames.
"""
