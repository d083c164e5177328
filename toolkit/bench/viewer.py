"""The viewer's CPU work per frame: sorting posed splats. Node runs it on the same JavaScript engine as Chrome."""

import json
import shutil
import subprocess
from importlib.resources import files

from toolkit.bench.results import Measurement
from toolkit.bench.settings import Settings

SPLAT_COUNT = 200_000
FRAME_COUNT = 20
MAX_SORT_MS = 8  # half a frame at 60 frames per second

# The baseline is given the depths, and sorts them with their indices in one native call.
_SCRIPT = """
let seed = 1;
const random = () => (seed = (seed * 16807) % 2147483647) / 2147483647;
const positions = new Float32Array(3 * SPLATS).map(random);
const joints = new Uint8Array(4 * SPLATS).map(() => 52 * random());
const sorter = new SplatSorter(positions, joints, new Float32Array(4 * SPLATS).fill(0.25));
const [order, pairs] = [new Uint32Array(SPLATS), new Float64Array(SPLATS)];
const timeCall = (work) => { const start = performance.now(); work(); return performance.now() - start; };
const rounds = Array.from({ length: 5 + ROUNDS }, () => {
  const rows = new Float32Array(4 * 52).map(random);
  return [timeCall(() => sorter.sort(rows, order)), timeCall(() => {
    for (let n = 0; n < SPLATS; n++) pairs[n] = Math.floor(sorter.depths[n] * 2 ** 20) * 2 ** 22 + n;
    pairs.sort();
    for (let n = 0; n < SPLATS; n++) order[n] = pairs[SPLATS - 1 - n] % 2 ** 22;
  })];
});
console.log(JSON.stringify(rounds.slice(5)));
"""


def benchmark_viewer(settings: Settings) -> list[Measurement]:
    name = f"Viewer, skin and sort {SPLAT_COUNT:,} depths"
    if not (node := shutil.which("node")):
        return [Measurement(name, "ms", [], note="needs Node")]
    sorter = (files("toolkit.viewer") / "page" / "splat_sorter.js").read_text(encoding="utf-8")
    program = f"{sorter}\nconst SPLATS = {SPLAT_COUNT}, ROUNDS = {FRAME_COUNT * settings.repeats};{_SCRIPT}"
    rounds = json.loads(subprocess.check_output([node, "--input-type=module"], input=program.encode()))
    return [
        Measurement(
            name, "ms", [milliseconds for milliseconds, _ in rounds], MAX_SORT_MS, note="four joints each; not the GPU"
        ),
        Measurement(
            "Speed-up over TypedArray.sort", "x", [baseline / milliseconds for milliseconds, baseline in rounds]
        ),
    ]
