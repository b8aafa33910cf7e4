// A page of nodes as one record of parallel lists: the driver decodes a list of scalars many times
// faster than a row, a map or a point for each node. The other properties are a list for each name,
// from a comprehension because collect drops nulls. An export finds the names in the page, and reads
// each node once, as a map, which is faster than a look-up for each name.
UNWIND /*$nodes*/ [0, 1, 2] AS internal_id
MATCH (n:`demo`) WHERE id(n) = internal_id /*and n*/
/*place n*/
/*values:*/ WITH *, properties(n) AS n /*end*/
WITH collect(internal_id) AS nodes, collect(n.`id`) AS keys,
       [/*position n:*/ collect(n.location.x), collect(n.location.y) /*end*/] AS axes,
       /*srids n:*/ collect(DISTINCT n.location.srid) /*end*/ AS srids,
       collect(n) AS rows,
       /*names:*/ collect(DISTINCT keys(n)) /*end*/ AS name_lists
CALL (name_lists) {
  UNWIND name_lists AS name_list
  UNWIND name_list AS name
  WITH DISTINCT name WHERE NOT name IN /*$skipped*/ ["id", "location"]
  RETURN collect(name) AS names
}
RETURN nodes, keys, axes, srids, names, [name IN names | [row IN rows | row[name]]] AS columns
