"""The canonical form of an objective, its task and its loss."""
