"""Computes a noisy circuit's expected score by contracting a real tensor network. No Keras."""
