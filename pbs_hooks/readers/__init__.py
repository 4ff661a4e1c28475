"""Readers of what PBS prints. They take text and return data."""
