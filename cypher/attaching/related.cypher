// For a sample of the label's nodes: the other labels that they are joined to, by which types, and
// by how many relationships at most.
MATCH (n:`demo`)
WITH n LIMIT /*$sample*/ 10000
MATCH (n)-[r]-(other)
WHERE NOT other:`demo`
UNWIND labels(other) AS label
WITH n, type(r) AS type, label, count(*) AS degree
RETURN type, label, max(degree) AS max_degree
