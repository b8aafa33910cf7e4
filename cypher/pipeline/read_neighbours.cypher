// The neighbours of a page of a tile's nodes, in either direction, inside or outside the tile. The
// client drops those inside, and requests the keys of the rest: testing each neighbour's location
// here would cost a db hit per edge.
UNWIND /*$nodes*/ [0, 1, 2] AS source
MATCH (n)-[r:`LINK`]-(c) WHERE id(n) = source /*edge n c*/
/*once source c:*/ WITH DISTINCT source, c /*end*/
RETURN collect(source) AS sources, collect(id(c)) AS targets
