// Create or replace one chunk of a table. The data is a Parquet file, as a byte array.
WITH /*$owner*/ null AS owner WHERE owner IS NOT NULL
MERGE (chunk:ErgChunk {owner: owner, name: /*$name*/ "values", index: /*$index*/ 0})
SET chunk.label = /*$label*/ "demo", chunk.data = /*$data*/ null
