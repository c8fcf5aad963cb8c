"""Why a model predicts what it does: features, similar rows, and a summary."""
