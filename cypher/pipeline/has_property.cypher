// Whether any node of the graph has a property.
MATCH (n:`demo`) WHERE n.`community` IS NOT NULL /*and n*/
RETURN true AS found
LIMIT 1
