// The records of the stored graphs: all, or by name, or by label.
MATCH (g:ErgGraph)
WHERE g.name = coalesce(/*$graph*/ null, g.name) AND g.label IN coalesce(/*$labels*/ null, [g.label])
RETURN properties(g) AS graph
ORDER BY g.name
