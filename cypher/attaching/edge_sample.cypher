// The property values of a sample of edges, as text, like the columns of a CSV file.
MATCH (:`demo`)-[r:`LINK`]->(:`demo`)
WITH r LIMIT /*$sample*/ 10000
UNWIND keys(r) AS name
RETURN name, collect(toStringOrNull(r[name])) AS values
ORDER BY name
