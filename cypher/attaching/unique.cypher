// The properties of a label that a constraint keeps unique.
SHOW INDEXES YIELD entityType, labelsOrTypes, properties, owningConstraint
WHERE entityType = "NODE" AND labelsOrTypes = [/*$label*/ "demo"] AND size(properties) = 1
  AND owningConstraint IS NOT NULL
RETURN properties[0] AS key
