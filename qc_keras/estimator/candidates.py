"""The models that a search can choose between, and how two of them compare."""

from dataclasses import dataclass
from typing import Any

from qc_keras.encodings import Encoding
from qc_keras.encodings.reuploading import ReuploadingEncoding
from qc_keras.estimator.encoding_template import EncodingTemplate


@dataclass(frozen=True)
class Candidate:
    #: The arguments of `Encoding`, or the user's own layer.
    encoding: dict[str, Any] | EncodingTemplate
    states_per_class: int
    sharpness: float
    #: For re-uploading: the name of these settings; how strongly its weights are drawn to zero;
    #: the loss's term that keeps fidelities large; and the noise added to inputs in training.
    style: str = ""
    penalty: float = 0
    own_class_weight: float = 0
    jitter: float = 0
    learning_rate: float = 0.02
    #: To displace a candidate that costs no more, its loss must be under this share of that one's.
    must_reach: float = 0.98

    @property
    def encoding_class(self) -> type[Encoding]:
        if isinstance(self.encoding, EncodingTemplate):
            return self.encoding.encoding_class
        return Encoding.get_class_for_kind(self.encoding["kind"])

    def create_encoding(self) -> Encoding:
        if isinstance(self.encoding, EncodingTemplate):
            return self.encoding.create_layer()
        return Encoding(**self.encoding)

    @property
    def reuploads(self) -> bool:
        return issubclass(self.encoding_class, ReuploadingEncoding)


@dataclass(frozen=True)
class Trial:
    """A candidate's results on validation rows."""

    candidate: Candidate
    circuits: int
    qubits: int
    #: Both are measured with shot noise where the recipe says so.
    log_loss: float
    accuracy: float
    #: For the exact fidelities.
    temperature: float

    def beats(self, other: "Trial", slack: float) -> bool:
        """Among near ties, fewer circuits win, then fewer qubits, and then the earlier trial."""
        if (self.circuits, self.qubits) < (other.circuits, other.qubits):
            return not other.beats(self, slack)
        return self.log_loss < other.log_loss * self.candidate.must_reach - slack

    def summary(self) -> dict[str, Any]:
        return {
            "encoding": self.candidate.encoding_class.kind_name,
            **{
                name: vars(self.candidate)[name]
                for name in ("states_per_class", "sharpness", "style")
            },
            **{name: vars(self)[name] for name in ("qubits", "circuits", "log_loss", "accuracy")},
        }

    def __str__(self) -> str:
        facts = self.summary().items()
        return ", ".join(f"{key} {fact:{'.4g' * isinstance(fact, float)}}" for key, fact in facts)
