"""Reading and writing graphs, labels and tables."""

lazy from .output import validate_output
lazy from .reading import read, read_table
lazy from .streaming import stream
lazy from .writing import write

__all__ = ["read", "read_table", "stream", "validate_output", "write"]
