// Count the distinct common neighbours of all pairs within each cell. The node list holds the cells
// one after another, and the pair at indices a < b is returned as a * 64 + (b - a), if it has any.
//
// Each node is expanded once, and the rows are grouped by the neighbour, so the work is that of the
// common neighbours that exist. One COUNT { (a)--(c)--(b) } a pair expands each node again for each
// of its pairs. Intersecting lists, as count_pairs does, has the same db hits as this but compares
// degree² numbers a pair. Grouping a whole batch at once, not a cell, makes larger hash tables and
// was slower. Repeated relationships are collapsed before any pair is formed.
CALL () {
  UNWIND range(0, size(/*$nodes*/ [0, 1, 2]) - 1) AS i
  MATCH (n) WHERE id(n) = /*$nodes*/ [0, 1, 2][i]
  RETURN count(CASE WHEN n.`id` = /*$keys*/ [0, 1, 2][i] THEN 1 END) AS unchanged
}
CALL () {
  UNWIND range(0, size(/*$starts*/ [0, 3]) - 2) AS cell
  CALL (cell) {
    UNWIND range(/*$starts*/ [0, 3][cell], /*$starts*/ [0, 3][cell + 1] - 1) AS i
    MATCH (n)-[r:`LINK`]-(c) WHERE id(n) = /*$nodes*/ [0, 1, 2][i] /*edge n c*/
    /*once i c*/
    /*ignored:*/ WITH i, c WHERE NOT id(c) IN coalesce(/*$ignored*/ [][i], []) /*end*/
    WITH c, collect(DISTINCT i) AS members
    WHERE size(members) > 1 AND c:`demo`
    UNWIND members AS a
    UNWIND members AS b
    WITH a, b WHERE a < b
    RETURN a * 63 + b AS pair, count(*) AS common_count
  }
  RETURN collect(pair) AS pairs, collect(common_count) AS counts
}
RETURN unchanged, pairs, counts
