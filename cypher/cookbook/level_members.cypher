// The members of one community at one level, with their communities at all levels.
MATCH (n:`demo`) WHERE true /*and n*/
WITH n, coalesce(n.`community_levels`, [n.`community`]) AS community_levels
WHERE community_levels[/*$level*/ 0] = /*$community*/ 0
RETURN n.`id` AS id, community_levels
ORDER BY id
