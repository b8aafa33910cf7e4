// Does every node have its own value of this property?
MATCH (n:`demo`)
RETURN count(DISTINCT n.`id`) = count(n) AS unique
