// Delete a table.
MATCH (chunk:ErgChunk {owner: /*$owner*/ "", name: /*$name*/ "values"})
DELETE chunk
