// Serves tiles, and the user's own spatial queries.
CREATE POINT INDEX `erg_demo_point` IF NOT EXISTS FOR (n:`demo`) ON (n.location)
