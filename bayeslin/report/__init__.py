"""A fit as text, pictures and an HTML page."""
