"""Finds objectives in source files, and runs only what they depend on."""
