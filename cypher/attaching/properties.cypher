// The properties of a sample of nodes, with their types.
MATCH (n:`demo`)
WITH n LIMIT /*$sample*/ 10000
UNWIND keys(n) AS name
RETURN name, collect(DISTINCT valueType(n[name])) AS types
