// How many relationships lead from the label's nodes to nodes of another.
MATCH (:`demo`)-[r:`NEAR`]-(:`Tower`)
RETURN count(r) AS relationships
