// The size of a graph after its filters, with each pair of neighbours counted once.
/*tile n*/
MATCH (n:`demo`) WHERE true /*and n*/
CALL (n) {
  MATCH (n)-[r:`LINK`]-(c:`demo`) WHERE true /*edge n c*/
  /*once c:*/ WITH DISTINCT c /*end*/
  RETURN count(c) AS degree
}
RETURN count(n) AS nodes, sum(degree) / 2 AS relationships
