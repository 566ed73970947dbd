"""IonQ's API v0.4 as the live service replied in November 2026, simulated with Qiskit.

Jobs and backends have the fields of the captures in qmill-org/quantum-provenance-prototype. Prices
follow ionq-core's schema, at the rates that users report for Forte. Every list is shuffled.
"""

import itertools
import math
import re
import uuid

import numpy as np
from ionq_core import models
from ionq_core.models.qis_gate import QIS_GATE_VALUES
from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Statevector
from scipy.cluster.hierarchy import DisjointSet

from tests.hardware.loopback import LoopbackServer

_AGGREGATE_FORMAT = "ionq.result.probabilities-aggregate.json.v1"
_NOISE_MODELS = ("ideal", "aria-1", "aria-2", "forte-1", "forte-enterprise-1")
_NOT_FOUND = 404, {"statusCode": 404, "error": "Not Found", "message": "No such resource"}
_QISKIT_GATES = get_standard_gate_name_mapping()
_QISKIT_NAMES = {"cnot": "cx", "not": "x", "si": "sdg", "ti": "tdg", "v": "sx", "vi": "sxdg"}
_QISKIT_NAMES |= {"xx": "rxx", "yy": "ryy", "zz": "rzz"}


def get_operands(gate):
    fields = [gate.get(name, []) for name in ("control", "controls", "target", "targets")]
    return [int(qubit) for field in fields for qubit in np.atleast_1d(field)]


def to_qiskit(gates, qubits):
    circuit = QuantumCircuit(len(qubits))
    for gate in gates:
        gate_class = _QISKIT_GATES[_QISKIT_NAMES.get(gate["gate"], gate["gate"])].base_class
        angles = [gate["rotation"]] if "rotation" in gate else []
        circuit.append(gate_class(*angles), [qubits.index(qubit) for qubit in get_operands(gate)])
    return circuit


def _simulate_components(gates):
    """Yield the basis states and their probabilities, for each connected set of qubits."""
    gate_operands = [(gate, get_operands(gate)) for gate in gates]
    components = DisjointSet(qubit for _, operands in gate_operands for qubit in operands)
    for _, operands in gate_operands:
        components.merge(operands[0], operands[-1])
    for qubits in map(sorted, components.subsets()):
        component_gates = [gate for gate, operands in gate_operands if operands[0] in qubits]
        bits = (np.arange(2 ** len(qubits))[:, None] >> np.arange(len(qubits))) & 1
        states = bits @ (1 << np.array(qubits))
        yield states, Statevector(to_qiskit(component_gates, qubits)).probabilities()


def _create_artifact(format_name, artifact_id):
    artifact = {"format": format_name, "id": artifact_id, "media_type": "application/json"}
    return {format_name: artifact}


class IonQServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.address = f"{self.origin}/v0.4"
        #: If false, every circuit gets the same result.
        self.simulates = True
        #: The statuses that a job reports, one per poll, before it ends.
        self.pending_statuses = []
        #: How many of the next listings omit every job.
        self.empty_listing_count = 0
        self.reports_child_names = True
        self.applies_filters = True
        self.qubit_counts = {"simulator": 29, "qpu.forte-1": 36, "qpu.forte-enterprise-1": 36}
        self.status = "available"
        self.rates = {"cost_1q_gate": 0.000164, "cost_2q_gate": 0.001121, "job_cost_minimum": 25.79}
        #: The origin of the links to results.
        self.results_origin = ""
        #: A failing job finishes this many circuits, and then reports `failure`.
        self.circuits_before_failure = 0
        self.failure = {"code": "IonEscapedError", "error": "An ion was lost"}
        self._jobs = {}
        self._results = {}
        self._next_statuses = {}
        self._bills = {}
        self._rng = np.random.default_rng(0)

    @property
    def total_billed(self):
        return self._sum_bills(self._bills)

    @property
    def circuits(self):
        return [circuit for body in self.accepted for circuit in body["input"]["circuits"]]

    def is_authorized(self, header):
        return header == f"apiKey {self.key}"

    def create_job(self, body, should_fail):
        parent = self._add_job(body, body["type"], body.get("name"), None)
        response = 201, {"id": parent["id"], "status": "submitted", "session_id": None}
        try:
            self._validate_body(body)
        except (AssertionError, KeyError, TypeError, ValueError) as error:  # it is accepted anyway
            parent.update(status="failed", failure={"code": "InvalidInput", "message": str(error)})
            return response
        child_ids = []
        for index, circuit in enumerate(body["input"]["circuits"]):
            name = circuit.get("name") if self.reports_child_names else None
            child_id = self._add_job(body, "ionq.circuit.v1", name, parent["id"])["id"]
            child_ids.append(child_id)
            is_failed = should_fail and index >= self.circuits_before_failure
            self._next_statuses[child_id] = ["failed" if is_failed else "completed"]
            self._results[child_id] = self._run_circuit(circuit["circuit"], body)
            self._bills[child_id] = self._compute_bill(circuit["circuit"], body)
        parent["child_job_ids"] = self._shuffle(child_ids)
        final_status = "failed" if should_fail else "completed"
        self._next_statuses[parent["id"]] = [*self.pending_statuses, final_status]
        return response

    def handle_get(self, path, query):
        if path == "/v0.4/jobs":
            return 200, self.list_jobs(query)
        if path == "/v0.4/jobs/estimate":
            return 200, self._estimate_cost(query)
        backend_name = path.removeprefix("/v0.4/backends/")
        if backend_name in self.qubit_counts:
            return 200, self._describe_backend(backend_name)
        match = re.fullmatch(r"/v0\.4/jobs/([^/]+)(.*)", path)
        if not match or match[1] not in self._jobs:
            return _NOT_FOUND
        job = self._jobs[match[1]]
        child_ids = job["child_job_ids"] or []
        if not match[2]:
            self._advance_status(job)
            return 200, job
        if match[2] == "/cost":
            cost = {"value": self._sum_bills(child_ids), "unit": "usd"}
            return 200, {"dry_run": False, "cost": cost}
        if not (job["results"] and job["results"]["probabilities"]["url"].endswith(path)):
            return _NOT_FOUND
        aggregate = {child_id: self._results[child_id] for child_id in self._shuffle(child_ids)}
        return 200, aggregate or self._results[job["id"]]

    def handle_update(self, path, body):
        job = self._jobs[re.fullmatch(r"/v0\.4/jobs/([^/]+)/status/cancel", path)[1]]
        for job_id in [job["id"], *job["child_job_ids"]]:
            self._next_statuses[job_id] = []
            self._jobs[job_id]["status"] = "canceled"
        return 200, {"id": job["id"], "status": "canceled"}

    def list_jobs(self, query):
        if self.empty_listing_count and "parent_job_id" not in query:
            self.empty_listing_count -= 1
            return {"jobs": [], "next": None}
        filters = query if self.applies_filters else {}
        jobs = [
            job
            for _, job in sorted(self._jobs.items())
            if filters.get("parent_job_id", job["parent_job_id"]) == job["parent_job_id"]
            and filters.get("target", job["backend"]) == job["backend"]
        ]
        start = int(query.get("next", 0))
        end = start + int(query.get("limit", 25))
        return {"jobs": jobs[start:end], "next": str(end) if end < len(jobs) else None}

    def _describe_backend(self, name):
        return {
            "backend": name,
            "qubits": self.qubit_counts[name],
            "status": self.status,
            "average_queue_time": 0,
            "degraded": False,
            "noise_models": _NOISE_MODELS,
        }

    def _advance_status(self, job):
        statuses = self._next_statuses.get(job["id"])
        if not statuses or self.is_stalled:
            return
        job["status"] = statuses.pop(0)
        url = f"{self.results_origin}/v0.4/jobs/{job['id']}/results/probabilities"
        if job["status"] == "failed":
            job["failure"] = self.failure
        elif job["status"] == "completed" and job["child_job_ids"]:
            job["results"] = _create_artifact(_AGGREGATE_FORMAT, "probabilities-aggregate")
            job["results"]["probabilities"] = {"url": f"{url}/aggregated"}
        elif job["status"] == "completed":
            artifact_id = str(uuid.uuid4())
            job["results"] = _create_artifact("ionq.result.probabilities.json.v2", artifact_id)
            job["results"]["probabilities"] = {"url": url}
        if not statuses:
            for child_id in job["child_job_ids"] or ():
                self._advance_status(self._jobs[child_id])

    def _sum_bills(self, job_ids):
        return sum(
            self._bills[job_id] for job_id in job_ids if self._jobs[job_id]["status"] == "completed"
        )

    def _compute_bill(self, gates, body):
        two_qubit_gates = 0
        if body["backend"] != "simulator":
            two_qubit_gates = sum(len(get_operands(gate)) == 2 for gate in gates)
        cost = self._compute_gate_cost(len(gates) - two_qubit_gates, two_qubit_gates, body["shots"])
        return max(cost, self.rates["job_cost_minimum"])

    def _compute_gate_cost(self, one_qubit_gates, two_qubit_gates, shots):
        cost_per_shot = one_qubit_gates * self.rates["cost_1q_gate"]
        cost_per_shot += two_qubit_gates * self.rates["cost_2q_gate"]
        return round(shots * cost_per_shot, 2)

    def _estimate_cost(self, query):
        counts = [int(query[name]) for name in ("1q_gates", "2q_gates", "shots")]
        return {
            "estimated_unit": "usd",
            "estimated_total_cost": self._compute_gate_cost(*counts),
            "rate_card": {"rates": [{"sku": "forte_on_demand", "unit": "gates", **self.rates}]},
            "estimated_execution_time": 1000,
        }

    def _validate_body(self, body):
        job = models.JSONMultiCircuitJob.from_dict(body)
        assert job.to_dict() == body
        assert not getattr(job, "additional_properties", None)
        circuits = body["input"]["circuits"]
        qubit_count = body["input"]["qubits"]
        gates = [gate for circuit in circuits for gate in circuit["circuit"]]
        assert qubit_count <= self.qubit_counts[body["backend"]], "Too many qubits"
        assert 1 <= len(circuits) <= 5000, "Too many circuits"
        assert len(gates) <= 150_000, "Too many gates"
        assert 1 <= body["shots"] <= 1_000_000, "Too many shots"
        assert body.get("noise", {"model": "ideal"})["model"] in _NOISE_MODELS, (
            "Unknown noise model"
        )
        assert all(gate["gate"] in QIS_GATE_VALUES for gate in gates), "Unknown gate"
        if self.simulates:
            qubits = {qubit for gate in gates for qubit in get_operands(gate)}
            assert qubits <= set(range(qubit_count)), "Unknown qubit"

    def _run_circuit(self, gates, body):
        if not self.simulates:
            return {"0": 0.75, "1": 0.25}
        components = list(_simulate_components(gates))
        is_ideal = body.get("noise", {}).get("model", "ideal") == "ideal"
        if body["backend"] == "simulator" and is_ideal:
            histogram = {}
            for outcome in itertools.product(*(zip(*pair, strict=True) for pair in components)):
                states, probabilities = zip(*outcome, strict=True)
                if math.prod(probabilities) > 1e-12:
                    histogram[str(sum(states))] = float(math.prod(probabilities))
            return histogram
        shots = body["shots"]
        samples = sum(
            self._rng.choice(states, shots, p=probabilities) for states, probabilities in components
        )
        states, counts = np.unique(samples, return_counts=True)
        return dict(zip(map(str, states), (counts / shots).tolist(), strict=True))

    def _add_job(self, body, job_type, name, parent_id):
        job = {
            "id": str(uuid.uuid4()),
            "status": "submitted",
            "type": job_type,
            "backend": body["backend"],
            "name": name,
            "parent_job_id": parent_id,
            "child_job_ids": None,
            "dry_run": False,
            "submitter_id": "someone",
            "project_id": None,
            "session_id": None,
            "metadata": None,
            "submitted_at": "2026-01-01T00:00:00Z",
            "started_at": None,
            "completed_at": None,
            "predicted_wait_time_ms": None,
            "predicted_execution_duration_ms": None,
            "execution_duration_ms": None,
            "failure": None,
            "results": None,
            "output": {},
            "settings": {},
            "stats": {},
            "cost_model": "2QGE_operations",
            "noise": body.get("noise", {"model": "ideal"}),
        }
        self._jobs[job["id"]] = job
        return job

    def _shuffle(self, job_ids):
        return self._rng.permutation(list(job_ids)).tolist()
