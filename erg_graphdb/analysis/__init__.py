"""Tables, scores and tests that explain a detection result."""
