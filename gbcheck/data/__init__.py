"""Generated problems and users' tables."""
