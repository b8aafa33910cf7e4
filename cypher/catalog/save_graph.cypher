// Create or update a graph's record. The caller holds the lock, so MERGE needs no constraint.
WITH /*$record*/ {} AS record WHERE record.name IS NOT NULL
MERGE (g:ErgGraph {name: record.name})
SET g = record
