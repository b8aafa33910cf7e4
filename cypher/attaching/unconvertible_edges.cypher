// The values of an edge property that a filter cannot convert to the type of its operand.
MATCH (:`demo`)-[r:`LINK`]->(:`demo`)
WHERE r.`property` IS NOT NULL AND /*converted r:*/ toFloatOrNull(r.`property`) /*end*/ IS NULL
RETURN count(*) AS count, min(r.`property`) AS example
