// Count the distinct common neighbours of given pairs, each of them two indices into the node list.
// This serves the cases where count_cells is slow: hubs, large cells, and a few pairs among many nodes.
//
// Each node is expanded once for all its pairs, and repeated relationships are collapsed then. The
// shorter list is iterated and looked up in the longer, which Neo4j hashes once it is long, so a hub
// costs its degree once and not once per pair.
UNWIND range(0, size(/*$nodes*/ [0, 1]) - 1) AS i
MATCH (n) WHERE id(n) = /*$nodes*/ [0, 1][i]
CALL (n, i) {
  MATCH (n)-[r:`LINK`]-(c:`demo`) WHERE true /*edge n c*/
  /*once c:*/ WITH DISTINCT c /*end*/
  /*ignored:*/ WITH c WHERE NOT id(c) IN coalesce(/*$ignored*/ [][i], []) /*end*/
  RETURN collect(id(c)) AS neighbours
}
WITH collect(neighbours) AS lists,
     count(CASE WHEN n.`id` = /*$keys*/ [0, 1][i] THEN 1 END) AS unchanged
CALL (lists) {
  UNWIND range(0, size(/*$low_degree*/ [0]) - 1) AS pair
  WITH lists[/*$low_degree*/ [0][pair]] AS shorter, lists[/*$high_degree*/ [1][pair]] AS longer
  RETURN collect(size([c IN shorter WHERE c IN longer])) AS counts
}
RETURN unchanged, counts
