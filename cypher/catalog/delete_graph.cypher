// Delete a graph's record.
MATCH (g:ErgGraph {name: /*$graph*/ ""})
DELETE g
