// The evidence on whether two nodes share a community: their edge, and their common neighbours.
// The last two columns count each node's neighbours that are in its own community.
MATCH (a:`demo` {`id`: /*$source*/ 0}), (b:`demo` {`id`: /*$target*/ 1})
WHERE true /*and a b*/
CALL (a) {
  MATCH (a)-[r:`LINK`]-(c:`demo`) WHERE true /*edge a c*/
  /*once c:*/ WITH DISTINCT c /*end*/
  WITH c ORDER BY c.`id`
  RETURN collect(c) AS neighbours_a
}
CALL (b) {
  MATCH (b)-[r:`LINK`]-(c:`demo`) WHERE true /*edge b c*/
  /*once c:*/ WITH DISTINCT c /*end*/
  RETURN collect(c) AS neighbours_b
}
WITH *, [c IN neighbours_a WHERE c IN neighbours_b | c.`id`] AS shared
RETURN a.`community` = b.`community` AND a.`community` <> -1 AS same_community,
       a.`region` = b.`region` AS same_region,
       b IN neighbours_a AS linked, size(shared) AS common_neighbours, shared,
       a.`confidence` AS source_confidence, b.`confidence` AS target_confidence,
       size(neighbours_a) AS source_neighbours, size(neighbours_b) AS target_neighbours,
       size([c IN neighbours_a WHERE c.`community` = nullIf(a.`community`, -1)]) AS source_support,
       size([c IN neighbours_b WHERE c.`community` = nullIf(b.`community`, -1)]) AS target_support
