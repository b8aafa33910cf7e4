// The number of relationships of each node, to order the endpoints of a pair by degree.
UNWIND /*$nodes*/ [0, 1, 2] AS internal_id
OPTIONAL MATCH (n) WHERE id(n) = internal_id
RETURN collect(coalesce(COUNT { (n)-[:`LINK`]-() }, 0)) AS degrees
