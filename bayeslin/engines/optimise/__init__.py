"""Finding modes."""
