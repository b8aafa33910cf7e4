// Whether any node with this label was not imported by erg.
MATCH (n:`demo`)
WHERE NOT n:`ErgImport1_demo` AND NOT n:`ErgImport2_demo`
RETURN true AS found
LIMIT 1
