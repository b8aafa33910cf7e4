// The internal ids of the graph's nodes, by which the other reads are paged. Paging by SKIP or by a
// range of keys would scan the label again for each page. id() gives integers, which are smaller and
// faster than elementId's strings. Neo4j reuses them, so later queries check them against the key.
/*tile n*/
MATCH (n:`demo`) WHERE true /*and n*/
RETURN collect(id(n)) AS nodes
