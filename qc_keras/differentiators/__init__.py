"""Gradients from shifted circuits. They work on every engine, for weights and for inputs."""

from qc_keras.differentiators.rules import SPSA, Differentiator, EpochShift, ParameterShift

__all__ = ["SPSA", "Differentiator", "EpochShift", "ParameterShift"]
