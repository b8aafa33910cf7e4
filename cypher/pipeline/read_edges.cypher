// The outgoing relationships of a page of nodes. The target's internal id is in the relationship
// record, so no node is read: its key or label would cost a db hit per edge. The client drops the
// targets that are not in the graph.
//
// An edge is encoded as one integer: the target's internal id, and the low 24 bits of the source's.
// Two parallel lists took 25% longer, and so did an UNWIND of the page in place of IN.
MATCH (a)-[:`LINK`]->(b) WHERE id(a) IN /*$nodes*/ [0, 1, 2]
RETURN collect(id(b) * 16777216 + id(a) % 16777216) AS edges
