// The labels whose lock a client holds or waits for. A user without SHOW TRANSACTION sees only
// their own transactions, and a cluster member only those that run on it.
SHOW TRANSACTIONS YIELD metaData
WHERE metaData.erg_lock IS NOT NULL
RETURN metaData.erg_lock AS label
