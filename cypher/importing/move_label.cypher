// Move the graph's label from the nodes that are being replaced, if any, to the new ones: in one
// transaction if the server's memory allows. It is idempotent.
CALL () {
  MATCH (n:`ErgImport2_demo`) RETURN n, [] AS additions, [1] AS removals
  UNION ALL
  MATCH (n:`ErgImport1_demo`) RETURN n, [1] AS additions, [] AS removals
}
WITH n, additions, removals WHERE /*$confirmed*/ false
CALL (n, additions, removals) {
  FOREACH (_ IN removals | REMOVE n:`demo`)
  FOREACH (_ IN additions | SET n:`demo`)
} IN TRANSACTIONS OF /*$rows*/ 250000 ROWS
