// The number of edges between each pair of communities, and within each.
MATCH (a:`demo`)
WHERE a.`community` <> -1 /*and a*/
CALL (a) {
  MATCH (a)-[r:`LINK`]-(b:`demo`)
  WHERE a.`community` <= b.`community` AND b.`community` <> -1 /*edge a b*/
  /*once b:*/ WITH DISTINCT b /*end*/
  RETURN b.`community` AS other
}
WITH a.`community` AS community, other, count(*) AS endpoints
// An edge within a community is counted from both its endpoints.
RETURN community, other, CASE WHEN community = other THEN endpoints / 2 ELSE endpoints END AS links
ORDER BY community, other
