"""Learning by leave-one-out error."""
