"""Spatial graphs in Neo4j: import, attach, read, count, write back and query."""

from .database import Database, connect
from .named_queries import NamedQuery, format_default_query, list_named_queries
from .stored_graph import Handle, Size, StoredGraph

__all__ = [
    "Database",
    "Handle",
    "NamedQuery",
    "Size",
    "StoredGraph",
    "connect",
    "format_default_query",
    "list_named_queries",
]
