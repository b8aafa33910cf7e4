// The size of a graph before its filters. Both counts come from the count store, without a scan.
CALL () { MATCH (n:`demo`) RETURN count(n) AS nodes }
CALL () { MATCH /*edges:*/ (:`demo`)-[r:`LINK`]->() /*end*/ RETURN count(r) AS relationships }
RETURN nodes, relationships
