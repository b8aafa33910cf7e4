// The keys of a page of nodes.
UNWIND /*$nodes*/ [0, 1, 2] AS internal_id
MATCH (n:`demo`) WHERE id(n) = internal_id /*and n*/
RETURN collect(internal_id) AS nodes, collect(n.`id`) AS keys
