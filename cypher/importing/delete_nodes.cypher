// Delete an import's nodes, in batches. Relationships go first, so that a hub does not make one
// transaction large. Without parameters, it deletes nothing.
MATCH (:`ErgImport1_demo`)-[r]->() WHERE /*$confirmed*/ false
CALL (r) { DELETE r } IN TRANSACTIONS OF /*$rows*/ 10000 ROWS
WITH count(*) AS relationships
MATCH (n:`ErgImport1_demo`) WHERE /*$confirmed*/ false
CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF /*$rows*/ 10000 ROWS
