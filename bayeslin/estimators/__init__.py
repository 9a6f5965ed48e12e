"""The scikit-learn classes. They hold options and route calls; the mathematics is elsewhere."""
