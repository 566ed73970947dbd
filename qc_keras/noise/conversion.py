"""Converts each accepted form of the `noise` argument to a `Noise`."""

import cirq

from qc_keras.noise.aer_model import AerNoise
from qc_keras.noise.all_to_all import PRESETS, AllToAll
from qc_keras.noise.base import Noise
from qc_keras.noise.calibrated import Calibrated
from qc_keras.noise.cirq_model import CirqNoise

_CHANNEL_FACTORIES = {
    "depolarize": cirq.depolarize,
    "amplitude_damp": cirq.amplitude_damp,
    "phase_damp": cirq.phase_damp,
    "bit_flip": cirq.bit_flip,
    "phase_flip": cirq.phase_flip,
}


def as_noise(noise: object) -> Noise:
    """Convert a string, a Cirq channel, a Cirq or Aer noise model, or a backend to a `Noise`.

    Args:
        noise: A `Noise` is returned unchanged. A string is a fake backend such as `"fake_fez"`, a
            preset such as `"ionq-2019"`, a channel such as `"depolarize:0.01"`, or
            `"all-to-all:ONE_QUBIT,TWO_QUBIT,READOUT"`.

    Returns:
        The object that `Native` stores as its `noise`.

    Raises:
        ValueError: `noise` has none of these forms.

    Examples:
        >>> as_noise("ionq-2019")
        <noise all-to-all:0.005,0.025,0.007,0>
    """
    if isinstance(noise, Noise):
        return noise
    if isinstance(noise, cirq.Gate | cirq.NoiseModel):
        return CirqNoise(noise)
    if isinstance(noise, str):
        return _parse_noise(noise)
    # These attributes identify Qiskit's classes without importing it.
    if hasattr(noise, "noise_instructions"):
        return AerNoise(noise)
    if hasattr(noise, "target"):
        return Calibrated(noise)
    raise ValueError(_format_invalid_noise_message(type(noise).__name__))


def _parse_noise(text: str) -> Noise:
    if text.startswith("fake"):
        return Calibrated(text)
    if text in PRESETS:
        return AllToAll(*PRESETS[text])
    kind, _, rates_text = text.partition(":")
    try:
        rates = [float(rate) for rate in rates_text.split(",")]
    except ValueError:
        raise ValueError(_format_invalid_noise_message(text)) from None
    if kind == "all-to-all" and len(rates) in (3, 4):
        return AllToAll(*rates)
    if kind in _CHANNEL_FACTORIES and len(rates) == 1 and 0 <= rates[0] <= 1:
        return CirqNoise(_CHANNEL_FACTORIES[kind](rates[0]))
    raise ValueError(_format_invalid_noise_message(text))


def _format_invalid_noise_message(received: str) -> str:
    return (
        "`noise` must be a Cirq channel or noise model, an Aer NoiseModel, a Qiskit backend, or a"
        f" string: a fake backend such as fake_fez; {' or '.join(PRESETS)};"
        f" all-to-all:ONE_QUBIT,TWO_QUBIT,READOUT; or one of {', '.join(_CHANNEL_FACTORIES)} with"
        f" a probability from 0 to 1, as in depolarize:0.01. Received: {received!r}"
    )
