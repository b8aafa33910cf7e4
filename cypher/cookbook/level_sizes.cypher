// The size of each community at each level.
MATCH (n:`demo`) WHERE true /*and n*/
WITH coalesce(n.`community_levels`, [n.`community`]) AS labels
UNWIND range(0, size(labels) - 1) AS level
WITH level, labels[level] AS community WHERE community <> -1
RETURN level, community, count(*) AS size
ORDER BY level, size DESC, community
