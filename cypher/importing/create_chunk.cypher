// Create a chunk of neighbouring nodes with the edges among them, and return their internal ids.
// Most edges are within a chunk, and find their endpoints by list index: no index is read or
// updated, whereas a MATCH by key costs two seeks per edge. Parallel lists encode faster than maps.
// The nodes get only the marker label, so a failed import leaves nothing under the graph's name.
UNWIND range(0, size(/*$ids*/ []) - 1) AS i
CREATE (n:`ErgImport1_demo` {id: /*$ids*/ [][i], /*properties:*/ location: point({x: 0, y: 0}) /*end*/})
WITH collect(n) AS nodes
CALL (nodes) {
  UNWIND range(0, size(/*$sources*/ []) - 1) AS i
  WITH i, nodes[/*$sources*/ [][i]] AS a, nodes[/*$targets*/ [][i]] AS b
  CREATE (a)-[:`LINK` {weight: /*$weights*/ [][i]}]->(b)
}
RETURN [n IN nodes | id(n)] AS nodes
