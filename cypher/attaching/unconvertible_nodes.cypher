// The values of a node property that a filter cannot convert to the type of its operand.
MATCH (n:`demo`) WHERE n.`property` IS NOT NULL AND /*converted n:*/ toFloatOrNull(n.`property`) /*end*/ IS NULL
RETURN count(*) AS count, min(n.`property`) AS example
