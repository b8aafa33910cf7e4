// The graph's relationships between a page of nodes and nodes with the same or a higher internal id.
UNWIND /*$ids*/ [0, 1, 2] AS internal_id
MATCH (a)-[r:`LINK`]-(b) WHERE id(a) = internal_id AND id(b) >= internal_id /*and r*/
RETURN collect(id(r)) AS ids, collect(internal_id) AS lows, collect(id(b)) AS highs
