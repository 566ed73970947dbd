"""The fake backends that ship with Qiskit Runtime."""

from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

_FAKE_CLASSES = {
    fake.backend_name: fake
    for fake in vars(fake_provider).values()
    if hasattr(fake, "backend_name")
}


def create_fake_backend(name: str) -> FakeBackendV2:
    """Create a fake backend from a name such as `"fake_rome"`."""
    if name not in _FAKE_CLASSES:
        raise ValueError(
            f"There is no fake backend {name!r}. Expected one of:"
            f" {', '.join(sorted(_FAKE_CLASSES))}."
        )
    return _FAKE_CLASSES[name]()
