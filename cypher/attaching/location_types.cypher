// Every type that a location has. Points are reported by their coordinate system.
MATCH (n:`demo`)
WITH n.`location` AS value WHERE value IS NOT NULL
RETURN DISTINCT CASE WHEN value IS :: POINT THEN value.crs ELSE valueType(value) END AS type
