"""IBM's job endpoints on loopback, behind Qiskit Runtime's own backend, client and job classes.

Replies have the fields of the captures in qmill-org/quantum-provenance-prototype. Only the sign-in
and the searches for instances and backends are stand-ins. Jobs are decoded from the request
bodies, and run without noise.
"""

import copy
import datetime
import json
import re
from pathlib import Path
from types import SimpleNamespace

from ibm_quantum_schemas.executor import version_2_0 as schema
from ibm_quantum_schemas.executor.version_2_0.models import CompressedTensorModel
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService
from qiskit_ibm_runtime.api.client import RuntimeClient
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from tests.hardware.loopback import LoopbackServer

NAME = "ibm_loopback"


def _get_time():
    return datetime.datetime.now(datetime.UTC)


class LoopbackRuntimeService(QiskitRuntimeService):
    """The real service class, connected only to the test server."""

    def __init__(self, server, token, instance):
        self._token = token
        self._channel = "ibm_quantum_platform"
        self._backend_instance_groups = []
        self._all_instances = []
        self._account = SimpleNamespace(list_instances=self._list_instances)
        parameters = SimpleNamespace(
            instance=instance,
            get_runtime_api_base_url=lambda: server.origin,
            get_auth_handler=lambda: self._add_authorization,
            connection_parameters=dict,
        )
        client = RuntimeClient(parameters)
        client._session.trust_env = False
        self._active_api_client = client
        self._api_clients = {instance: client}
        configuration = copy.deepcopy(server.fake.configuration())
        configuration.backend_name = NAME
        self._backend = IBMBackend(configuration, self, client, instance)

    def _list_instances(self):
        return self._active_api_client._session.get("/instances").json()["items"]

    def _add_authorization(self, request):
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def active_account(self):
        return {"token": self._token}

    def backend(self, name, **options):
        assert name == NAME
        return self._backend

    _create_backend_obj = backend


class IBMServer(LoopbackServer):
    def __init__(self):
        super().__init__()
        self.fake = FakeGuadalupeV2()
        self.calibration = json.loads(Path(self.fake.dirname, self.fake.props_filename).read_text())
        #: Each job's circuit and values, as decoded here.
        self.items = []
        self.usage = {"usage_limit_seconds": 10**6, "usage_consumed_seconds": 0}
        #: Whether each batch still accepts jobs.
        self.batches = {}
        #: The plan of each of the account's instances, by CRN.
        self.plans = {"instance": "open", "lab": "open"}
        self.opened_instances = []
        self._expired_calibrations = []
        self._jobs = {}
        self._results = {}
        self._metrics = {}
        self.set_readout_error_rates(0.0, 0.0)

    @property
    def total_billed(self):
        return self.usage["usage_consumed_seconds"]

    def set_readout_error_rates(self, zero_to_one, one_to_zero):
        self._expired_calibrations.append((_get_time(), copy.deepcopy(self.calibration)))
        rates = {"prob_meas1_prep0": zero_to_one, "prob_meas0_prep1": one_to_zero}
        for entries in self.calibration["qubits"]:
            for entry in entries:
                entry["value"] = rates.get(entry["name"], entry["value"])

    def create_service(self, instance="instance"):
        self.opened_instances.append(instance)
        return LoopbackRuntimeService(self, type(self).key, instance)

    def is_authorized(self, header):
        return header == f"Bearer {self.key}"

    def create_job(self, body, should_fail):
        if not self.batches.get(body.get("session_id"), True):
            return 409, {"errors": [{"code": 1217, "message": "Session has been closed."}]}
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[body["params"]["schema_version"]]
        program, _ = converter.decoder(converter.model.model_validate(body["params"]))
        self.items += program.items
        job_id = f"job{len(self._jobs)}"
        self._results[job_id] = self._run_program(program)
        state = {"status": "Completed"}
        if should_fail:
            state = {"status": "Failed", "reason": "It warmed up"}
        job = {"id": job_id, "backend": NAME, "tags": body.get("tags", []), "state": state}
        self._jobs[job_id] = {**job, "program": {"id": body["program_id"]}}
        seconds = 2 + program.shots * sum(item.size() for item in program.items) // 4000
        self.usage["usage_consumed_seconds"] += seconds
        self._metrics[job_id] = {
            "timestamps": {"running": _get_time().isoformat()},
            "usage": {
                "qpu_charge_time_seconds": seconds,
                "status": "complete",
                "unit": "resource_units",
            },
        }
        return 200, job

    def handle_update(self, path, body):
        if path == "/sessions":
            assert body["mode"] == "batch"
            batch_id = f"batch{len(self.batches)}"
            self.batches[batch_id] = True
            return 200, {"id": batch_id}
        _, collection, resource_id, *_ = path.split("/")
        if collection == "sessions":
            self.batches[resource_id] = body["accepting_jobs"]
        else:
            self._jobs[resource_id]["state"] = {"status": "Cancelled"}
        return 200, {}

    def handle_get(self, path, query):
        if path.endswith("/properties"):
            return 200, self._get_calibration(query.get("updated_before"))
        if path == "/instances":
            items = [{"crn": crn, "name": crn, "plan": plan} for crn, plan in self.plans.items()]
            return 200, {"items": items}
        if path == "/instances/usage":
            is_spent = self.total_billed >= self.usage["usage_limit_seconds"]
            return 200, self.usage | {"usage_limit_reached": is_spent}
        if path.endswith("/status"):
            return 200, {"state": True, "status": "active"}
        if path == "/jobs":
            jobs = [job for job in self._jobs.values() if query["tags"] in job["tags"]]
            return 200, {"jobs": jobs, "count": len(jobs)}
        job_id, suffix = re.fullmatch(r"/jobs/([^/]+)(/results|/metrics)?", path).groups()
        if suffix == "/results":
            return 200, self._results[job_id]
        if suffix == "/metrics":
            return 200, self._metrics[job_id]
        job = self._jobs[job_id]
        if self.is_stalled and job["state"]["status"] != "Cancelled":
            return 200, job | {"state": {"status": "Queued"}}
        return 200, job

    def _get_calibration(self, timestamp):
        for expired_at, calibration in self._expired_calibrations:
            if timestamp and datetime.datetime.fromisoformat(timestamp) < expired_at:
                return calibration
        return self.calibration

    def _run_program(self, program):
        for item in program.items:
            if hasattr(item, "samplex"):  # the item is twirled
                item.samplex.finalize()
        options = SimulatorOptions(seed_simulator=1_000_003 * len(self.items))
        result = run_quantum_program(AerSimulator(max_parallel_threads=1), program, options)
        data = [
            {
                "results": {name: CompressedTensorModel.from_numpy(item[name]) for name in item},
                "metadata": {},
            }
            for item in result
        ]
        return schema.QuantumProgramResultModel(
            data=data,
            metadata={"chunk_timing": []},
            passthrough_data=program.passthrough_data,
            semantic_role=program._semantic_role,
        ).model_dump(mode="json")
