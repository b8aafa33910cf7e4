// The server's caps on transaction memory, which decide when labels are staged.
SHOW SETTINGS YIELD name, value
WHERE name IN [
  "dbms.memory.transaction.total.max", "db.memory.transaction.total.max", "db.memory.transaction.max"
]
RETURN value
