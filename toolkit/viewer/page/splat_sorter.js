// Orders posed splats from back to front. It runs before each draw, so the order never lags the pose.

// A radix sort on two digits, which together resolve a 2 m avatar's depths to half a micrometre.
const LOW_BITS = 12;
const HIGH_BITS = 10; // packed with the index between the passes, which leaves 22 bits for 4 million splats
const LOW_MASK = (1 << LOW_BITS) - 1;
const HIGH_MASK = (1 << HIGH_BITS) - 1;

export class SplatSorter {
  /** positions [N, 3], joints [N, 4] and weights [N, 4]. */
  constructor(positions, joints, weights) {
    Object.assign(this, { positions, joints, weights });
    const count = positions.length / 3;
    this.depths = new Float32Array(count);
    this.keys = new Uint32Array(count);
    this.byLowDigit = new Uint32Array(count);
  }

  /** Fills order [N]. Row j of depthRows [J, 4] maps a bind position (x, y, z, 1) on joint j to its depth. */
  sort(depthRows, order) {
    const { depths, keys, byLowDigit } = this;
    const [nearest, farthest] = this.#computeDepths(depthRows);
    const scale = (2 ** (LOW_BITS + HIGH_BITS) - 1) / (farthest - nearest || 1);
    const count = depths.length;
    const low = new Uint32Array(LOW_MASK + 2);
    const high = new Uint32Array(HIGH_MASK + 2);
    for (let n = 0; n < count; n++) {
      const key = ((depths[n] - nearest) * scale) | 0;
      keys[n] = key;
      low[(key & LOW_MASK) + 1]++;
      high[(key >> LOW_BITS) + 1]++;
    }
    for (const starts of [low, high]) {
      for (let digit = 1; digit < starts.length; digit++) starts[digit] += starts[digit - 1];
    }
    for (let n = 0; n < count; n++) byLowDigit[low[keys[n] & LOW_MASK]++] = (n << HIGH_BITS) | (keys[n] >> LOW_BITS);
    for (let rank = 0; rank < count; rank++) {
      order[count - 1 - high[byLowDigit[rank] & HIGH_MASK]++] = byLowDigit[rank] >>> HIGH_BITS;
    }
  }

  /** Depth is linear in position, so blending each joint's depth equals the depth of the skinned centre. */
  #computeDepths(rows) {
    const { positions, joints, weights, depths } = this;
    let nearest = Infinity;
    let farthest = -Infinity;
    for (let n = 0; n < depths.length; n++) {
      const x = positions[3 * n];
      const y = positions[3 * n + 1];
      const z = positions[3 * n + 2];
      let sum = 0;
      for (let slot = 4 * n; slot < 4 * n + 4; slot++) {
        if (weights[slot] === 0) continue;
        const row = 4 * joints[slot];
        sum += weights[slot] * (rows[row] * x + rows[row + 1] * y + rows[row + 2] * z + rows[row + 3]);
      }
      const depth = (depths[n] = Math.fround(sum));
      if (depth < nearest) nearest = depth;
      if (depth > farthest) farthest = depth;
    }
    return [nearest, farthest];
  }
}
