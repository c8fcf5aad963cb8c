"""How far a query is from a key: distances, feature kinds and similarities."""
