"""The real pipeline and server, with the CPU in the GPU's role."""

import sys

from toolkit.batch import Pipeline
from toolkit.models import loading, onnx_files
from toolkit.pipeline.network_server import NetworkServer


class CpuServer(NetworkServer):
    def __init__(self):
        super().__init__("cpu")

    def select_device(self, options):
        return "cuda", True


class CpuServerPipeline(Pipeline):
    def gpu_count(self, options):
        return 1

    def create_server(self):
        return CpuServer()

    def build(self, job, folder):
        super().build(job, folder)
        assert "torch" not in sys.modules
        assert not onnx_files._load_cached_engine.cache_info().currsize
        assert not loading._load_cached_model.cache_info().currsize
