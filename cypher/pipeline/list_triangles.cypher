// List the triangles on given edges, each of them two indices into the node list. When every edge is
// counted, this takes about half the time of count_pairs: a node lists only its neighbours with a
// higher internal id, so the lists are half as long, and a triangle is found at one edge, not three.
//
// A triangle is encoded as one integer: the third node's internal id, and the edge's index. The
// client drops those whose third node is not in the graph, which saves a db hit per relationship.
UNWIND range(0, size(/*$nodes*/ [0, 1]) - 1) AS i
MATCH (n) WHERE id(n) = /*$nodes*/ [0, 1][i]
CALL (n, i) {
  MATCH (n)-[r:`LINK`]-(c) WHERE id(c) > id(n) /*edge n c*/
  /*once c*/
  /*ignored:*/ WITH c WHERE NOT id(c) IN coalesce(/*$ignored*/ [][i], []) /*end*/
  RETURN collect(DISTINCT id(c)) AS neighbours
}
WITH collect(neighbours) AS lists,
     count(CASE WHEN n.`id` = /*$keys*/ [0, 1][i] THEN 1 END) AS unchanged
CALL (lists) {
  UNWIND range(0, size(/*$low_degree*/ [0]) - 1) AS pair
  WITH pair, lists[/*$low_degree*/ [0][pair]] AS shorter, lists[/*$high_degree*/ [1][pair]] AS longer
  UNWIND [c IN shorter WHERE c IN longer] AS c
  RETURN collect(c * size(/*$low_degree*/ [0]) + pair) AS triangles
}
RETURN unchanged, triangles
