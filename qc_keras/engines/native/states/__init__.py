"""Builders of a program's state: qubit by qubit, as a matrix product, or in full."""
