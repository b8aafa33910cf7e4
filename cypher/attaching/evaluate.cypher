// Evaluate a filter's operand, which fails if it is not a valid date or time.
RETURN /*operand:*/ datetime("2024-01-31") /*end*/ IS NULL AS is_null
