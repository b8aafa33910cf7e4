// The LINK relationships from a page of an import's nodes to its other nodes.
UNWIND /*$ids*/ [0, 1, 2] AS internal_id
MATCH (a)-[:`LINK`]->(b:`ErgImport1_demo`) WHERE id(a) = internal_id
RETURN collect(internal_id) AS sources, collect(id(b)) AS targets
