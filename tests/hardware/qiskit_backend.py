"""A Qiskit backend of another provider, which checks its gates and runs without noise."""

from types import SimpleNamespace

from qiskit.circuit import Measure, Parameter
from qiskit.circuit.library import CZGate, RGate, RXGate, RXXGate, RZGate
from qiskit.providers import BackendV2, JobStatus, Options
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.transpiler import Target

from tests.hardware.loopback import LoopbackServer

_THETA = Parameter("theta")
_GATES = {
    "line": [RGate(_THETA, Parameter("phi")), CZGate()],
    "ions": [RXGate(_THETA), RZGate(_THETA), RXXGate(_THETA)],
}


class ThirdPartyBackend(BackendV2):
    max_circuits = 3
    target = None

    def __init__(self, architecture):
        super().__init__(name="third_party")
        self.token = LoopbackServer.key
        self.results = []
        self.status = JobStatus.DONE
        self.target = Target(num_qubits=5)
        line = dict.fromkeys([(0, 1), (1, 2), (2, 3), (3, 4)])
        for gate in [*_GATES[architecture], Measure()]:
            self.target.add_instruction(gate, line if gate.name == "cz" else None)

    @classmethod
    def _default_options(cls):
        return Options()

    def run(self, circuits, shots):
        for circuit in circuits:
            for gate in circuit.data:
                qubits = tuple(circuit.find_bit(qubit).index for qubit in gate.qubits)
                assert self.target.instruction_supported(gate.name, qubits)
        self.results.append(BasicSimulator().run(circuits, shots=shots, seed_simulator=0).result())
        return self.retrieve_job(str(len(self.results) - 1))

    def retrieve_job(self, job_id):
        return SimpleNamespace(
            job_id=lambda: job_id,
            status=lambda: self.status,
            in_final_state=lambda: self.status != JobStatus.QUEUED,
            result=lambda: self.results[int(job_id)],
        )
