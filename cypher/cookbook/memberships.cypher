// One node's community at each level at which it has one.
MATCH (n:`demo` {`id`: /*$id*/ 0}) WHERE true /*and n*/
WITH coalesce(n.`community_levels`, [n.`community`]) AS labels
UNWIND range(0, size(labels) - 1) AS level
WITH level, labels[level] AS community WHERE community <> -1
RETURN level, community
ORDER BY level
