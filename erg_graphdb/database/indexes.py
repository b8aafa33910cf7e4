"""The indexes that would speed up queries on an attached graph."""

from .connection import Connection
from .graph_schema import GraphSchema
from .templates import escape_name, load_query


def list_missing_indexes(connection: Connection, schema: GraphSchema) -> list[str]:
    """Return a CREATE INDEX statement for each recommended index that does not exist.

    The key's index serves look-ups by id, and the location's serves tiles. Raises `RefusedError`
    without the privilege SHOW INDEX.
    """
    location = schema.location
    location_label = location.via_label or schema.label
    recommended = [("RANGE", schema.label, schema.key)]
    if location.point:
        recommended.append(("POINT", location_label, location.point))
    elif location.coordinates and not location.is_textual:
        recommended.append(("RANGE", location_label, location.coordinates[0]))
    existing = {tuple(record) for record in connection.run_read(load_query("attaching/indexes"))}
    return [
        f"CREATE {'POINT ' * (index_type == 'POINT')}INDEX IF NOT EXISTS "
        f"FOR (n:{escape_name(label)}) ON (n.{escape_name(name)})"
        for index_type, label, name in recommended
        if (index_type, label, name) not in existing
    ]
