"""Finding and removing spurious features."""
