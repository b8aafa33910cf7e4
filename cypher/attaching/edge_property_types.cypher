// Every type that a property of the edges has.
MATCH (:`demo`)-[r:`LINK`]->(:`demo`) WHERE r.`property` IS NOT NULL
RETURN DISTINCT valueType(r.`property`) AS type
