import cirq
import pytest

from qc_keras import engines
from tests.engines.conformance import EngineConformanceTests


class TestNative(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.Native(test=test)


class TestNativeDense(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.Native(test=test, path="dense")


class TestNativeShots(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.Native(shots=100_000, seed=0, test=test)


class TestSampler(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.Sampler(cirq.Simulator(seed=0), shots=10_000, test=test)


@pytest.mark.tfq
class TestTFQ(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.TFQ(test=test)


@pytest.mark.tfq
class TestTFQShots(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.TFQ(shots=100_000, seed=0, test=test)


class TestNativeZeroNoiseScale(EngineConformanceTests):
    def create_engine(self, test="swap"):
        return engines.Native(test=test, noise="ionq-2019", noise_scale=0)
