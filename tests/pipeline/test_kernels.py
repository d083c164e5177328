import os
import subprocess
import sys


def test_other_processes_compile_the_later_kernels_into_an_empty_cache(tmp_path):
    code = (
        "from toolkit.pipeline.kernels import load_kernels; load_kernels();"
        "from exporters._skinning_kernels import blend_matrices, skin_gaussians;"
        "from toolkit.splats.compositing import _composite_tiles;"
        "print([len(each.stats.cache_hits) for each in (blend_matrices, skin_gaussians, _composite_tiles)])"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env=environment) == "[0, 1, 1]\n"
