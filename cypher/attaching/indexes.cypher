// The indexes on one property of a label.
SHOW INDEXES YIELD type, entityType, labelsOrTypes, properties
WHERE entityType = "NODE" AND size(properties) = 1
RETURN type, labelsOrTypes[0] AS label, properties[0] AS property
