"""A Neo4j Community server that needs no set-up."""

from .configuration import DEFAULT_VERSION, LTS_VERSION
from .managed import Address, ManagedServer, Status

__all__ = ["DEFAULT_VERSION", "LTS_VERSION", "Address", "ManagedServer", "Status"]
