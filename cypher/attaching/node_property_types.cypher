// Every type that a node property has.
MATCH (n:`demo`) WHERE n.`property` IS NOT NULL
RETURN DISTINCT valueType(n.`property`) AS type
