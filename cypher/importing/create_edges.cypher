// Create the edges between chunks. Endpoints are found by internal id, which needs no index; the
// marker label shows that each is still a node of this import.
UNWIND range(0, size(/*$sources*/ []) - 1) AS i
MATCH (a:`ErgImport1_demo`) WHERE id(a) = /*$sources*/ [][i]
MATCH (b:`ErgImport1_demo`) WHERE id(b) = /*$targets*/ [][i]
CREATE (a)-[:`LINK` {weight: /*$weights*/ [][i]}]->(b)
RETURN count(*) AS created
