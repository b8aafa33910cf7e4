"""The default method on spatial tiles, so that no process holds all edges."""
