// Set properties on a batch of nodes or relationships. Each is fetched by its internal
// id and checked against its key: as safe as a seek by key, and linear without an index. An
// assignment that reads its own property is an atomic compare-and-set: Neo4j locks the element first.
UNWIND range(0, size(/*$ids*/ []) - 1) AS i
MATCH /*element:*/ (n:`demo`) /*end*/ WHERE id(n) = /*$ids*/ [][i]
WITH n, i, /*key:*/ n.`id` /*end*/ AS key
WHERE key = /*$keys*/ [][i] OR (key IS NULL AND /*$keys*/ [][i] IS NULL)
SET /*assignments:*/ n.community = coalesce(n.community, [][i]) /*end*/
RETURN count(n) AS count
