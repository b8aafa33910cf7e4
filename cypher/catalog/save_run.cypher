// Create or update a run's record. Its graph takes the record's format, because older releases
// check only the graph's.
WITH /*$record*/ {} AS record WHERE record.run IS NOT NULL
CALL (record) {
  MATCH (other:ErgRun {graph: record.graph})
  RETURN coalesce(max(other.number), 0) + 1 AS number
}
MERGE (run:ErgRun {run: record.run})
ON CREATE SET run.number = number, run.written = datetime()
SET run += record
WITH record
MATCH (g:ErgGraph {name: record.graph})
SET g.format = record.format
