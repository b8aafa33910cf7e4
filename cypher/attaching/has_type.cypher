// Does this type join any two of the label's nodes?
MATCH (:`demo`)-[:`LINK`]->(:`demo`)
RETURN true AS found
LIMIT 1
