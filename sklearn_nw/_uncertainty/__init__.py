"""How far a model may be off, judged by rows that it predicted without them."""
