// The chunks of a table, in order.
MATCH (chunk:ErgChunk {owner: /*$owner*/ "", name: /*$name*/ "values"})
WITH chunk ORDER BY chunk.index
RETURN chunk.data AS data
