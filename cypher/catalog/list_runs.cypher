// The runs of a graph, or of all graphs on some labels, oldest first.
MATCH (run:ErgRun)
WHERE run.graph = /*$graph*/ "demo" OR run.label IN /*$labels*/ null
WITH run ORDER BY run.number
RETURN properties(run) AS run
