// The positions of a page of nodes, by which a node is recognised after its key or id changes.
UNWIND /*$ids*/ [0, 1, 2] AS internal_id
MATCH (n:`demo`) WHERE id(n) = internal_id
/*place n*/
RETURN collect(internal_id) AS ids,
       [/*position n:*/ collect(n.location.x), collect(n.location.y) /*end*/] AS axes
