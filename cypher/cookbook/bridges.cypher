// The nodes with the most neighbours in other communities.
MATCH (n:`demo`)
WHERE n.`community` <> -1 /*and n*/
CALL (n) {
  MATCH (n)-[r:`LINK`]-(c:`demo`) WHERE c.`community` <> -1 /*edge n c*/
  /*once c:*/ WITH DISTINCT c /*end*/
  RETURN collect(c.`community`) AS labels
}
WITH n, size(labels) AS neighbours, size([label IN labels WHERE label <> n.`community`]) AS outside
WHERE outside > 0
RETURN n.`id` AS id, n.`community` AS community, outside, neighbours,
       toFloat(outside) / neighbours AS share
ORDER BY outside DESC, share DESC, id
LIMIT /*$limit*/ 20
