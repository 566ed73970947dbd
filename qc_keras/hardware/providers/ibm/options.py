"""The options that only a real IBM device takes. This module does not import Qiskit."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class RuntimeOptions:
    """The fields are arguments of the IBM engine, which documents them."""

    instance: str | None = None
    twirling: bool = False
    dynamical_decoupling: bool = False
    batch: bool = True

    def get_overrides(self) -> dict[str, object]:
        """Return the options that differ from their defaults."""
        defaults = dataclasses.asdict(RuntimeOptions())
        options = dataclasses.asdict(self)
        return {name: value for name, value in options.items() if value != defaults[name]}
