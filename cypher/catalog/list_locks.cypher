// The labels on which a change is in progress, or was when its client ended.
MATCH (lock:ErgLock)
RETURN DISTINCT lock.label AS label
