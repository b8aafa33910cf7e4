// The user's own constraints on a label.
SHOW CONSTRAINTS YIELD name, entityType, labelsOrTypes
WHERE entityType = "NODE" AND /*$label*/ "demo" IN labelsOrTypes
  AND name <> /*$own_name*/ "erg_demo_key"
RETURN name
