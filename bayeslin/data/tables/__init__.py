"""Tables that are read through a formula."""
