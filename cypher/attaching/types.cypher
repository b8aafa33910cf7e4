// The types of relationship that join a label's nodes to each other.
MATCH (:`demo`)-[r]->(:`demo`)
RETURN DISTINCT type(r) AS type
LIMIT /*$limit*/ 1000
