// How the communities of one level are divided among those of another, which is null for none.
MATCH (n:`demo`) WHERE true /*and n*/
WITH coalesce(n.`community_levels`, [n.`community`]) AS labels
WITH labels[/*$level*/ 0] AS community, nullIf(labels[/*$other_level*/ 1], -1) AS other
WHERE community <> -1
RETURN community, other, count(*) AS nodes
ORDER BY community, nodes DESC, other
