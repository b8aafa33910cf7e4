// The label and state of each stored graph, which every format has.
MATCH (g:ErgGraph)
RETURN g.name AS name, g.label AS label, g.state AS state
