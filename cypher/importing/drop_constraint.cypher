// Drop a constraint that an import created.
DROP CONSTRAINT `erg_name` IF EXISTS
