// Delete the records of one run of a graph, or of all. delete_unreferenced removes their chunks.
MATCH (record:ErgRun|ErgCells|ErgStaged {graph: /*$graph*/ ""})
WHERE /*$run*/ null IS NULL OR record.run = /*$run*/ null
DELETE record
