// The size and mean confidence of each community.
MATCH (n:`demo`)
WHERE n.`community` <> -1 /*and n*/
RETURN n.`community` AS community, count(n) AS size, avg(n.`confidence`) AS mean_confidence
ORDER BY size DESC, community
