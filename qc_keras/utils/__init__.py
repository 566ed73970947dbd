"""Helpers that know nothing of circuits, engines or models."""
