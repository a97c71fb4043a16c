"""Pictures of what a model has found."""
