// Delete some of the records that no run, import or committed write refers to.
MATCH (record:ErgChunk|ErgCells|ErgStaged)
WHERE CASE
  WHEN record:ErgChunk THEN record.label IN /*$labels*/ [] AND NOT record.owner IN /*$chunk_owners*/ []
  WHEN record:ErgCells THEN record.graph IN /*$ready_graphs*/ [] AND NOT record.run IN /*$cell_runs*/ []
  ELSE record.graph IN /*$ready_graphs*/ []
END
WITH record LIMIT 16
DELETE record
RETURN count(*) AS count
