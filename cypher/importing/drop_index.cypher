// Drop an index that an import created.
DROP INDEX `erg_name` IF EXISTS
