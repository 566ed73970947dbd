"""Run one program on one workload, and print its results as JSON.

The only argument is a JSON object with the fields of `Workload`.
"""

import importlib
import json
import resource
import sys

import numpy as np

from tools.benchmarks.workload import Workload

workload = Workload(**json.loads(sys.argv[1]))
module_name, function_name = workload.program.split(".")
module = importlib.import_module(f"tools.benchmarks.{module_name}")
result = getattr(module, function_name)(workload)
result["peak_mib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(json.dumps({name: np.asarray(value).tolist() for name, value in result.items()}))
