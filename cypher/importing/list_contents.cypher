// What is attached to an import's nodes: other labels, relationships that the import cannot have
// created, and the names of all node and relationship properties.
MATCH (n:`ErgImport1_demo`)
UNWIND labels(n) AS name
WITH n, name WHERE NOT name IN /*$labels*/ ["demo", "ErgImport1_demo"]
RETURN "label" AS kind, name, count(*) AS count, min(n.id) AS example
UNION ALL
MATCH (n:`ErgImport1_demo`)-[r]-(other)
WHERE NOT (r:`LINK` AND other:`ErgImport1_demo`)
RETURN "type" AS kind, type(r) AS name, count(DISTINCT r) AS count, min(n.id) AS example
UNION ALL
MATCH (n:`ErgImport1_demo`)
UNWIND keys(n) AS name
RETURN "node" AS kind, name, count(*) AS count, null AS example
UNION ALL
MATCH (:`ErgImport1_demo`)-[r]->()
UNWIND keys(r) AS name
RETURN "relationship" AS kind, name, count(*) AS count, null AS example
