// Whether any node has both labels.
MATCH (n:`demo`:`Other`)
RETURN true AS found
LIMIT 1
