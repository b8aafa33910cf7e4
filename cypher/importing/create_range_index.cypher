// On a line, a location is a number and not a point.
CREATE RANGE INDEX `erg_demo_range` IF NOT EXISTS FOR (n:`demo`) ON (n.location)
