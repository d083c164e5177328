// A sample of the avatar's surface points, skinned on the CPU for framing and for sizing bones.

import * as THREE from "./three.min.js";

const MAX_POINT_COUNT = 20000;
// As OUTLIER_PASSES in toolkit/splats/sheets.py: the fraction trimmed, and the margin in diagonals.
const OUTLIER_PASSES = [[0.1, 2], [0.02, 0.5]];

/** Returns joint-to-world times inverse bind matrix for each joint, or one identity without a skeleton. */
export function computeSkinningMatrices(skeleton) {
  if (!skeleton) return [new THREE.Matrix4()];
  return skeleton.bones.map((bone, joint) => bone.matrixWorld.clone().multiply(skeleton.boneInverses[joint]));
}

export class SkinnedPoints {
  /** The arrays are flat: positions [N, 3], joints [N, 4], weights [N, 4]. Without a skeleton the points are static. */
  constructor({ count, positions, joints, weights }, skeleton) {
    const sampleCount = Math.min(count, MAX_POINT_COUNT);
    const points = Array.from({ length: sampleCount }, (_, sample) => {
      const index = Math.floor((sample * count) / sampleCount);
      return {
        position: new THREE.Vector3().fromArray(positions, 3 * index),
        joints: skeleton ? joints.slice(4 * index, 4 * index + 4) : [0],
        weights: skeleton ? weights.slice(4 * index, 4 * index + 4) : [1],
      };
    });
    this.skeleton = skeleton;
    this.points = OUTLIER_PASSES.reduce(removeOutliers, points);
  }

  /** Returns the world positions of at most `maxCount` of the points in the skeleton's current pose. */
  computePosedPositions(maxCount = MAX_POINT_COUNT) {
    const matrices = computeSkinningMatrices(this.skeleton);
    const stride = Math.ceil(this.points.length / maxCount);
    const transformed = new THREE.Vector3();
    return this.points
      .filter((_, index) => index % stride === 0)
      .map(({ position, joints, weights }) => {
        const posed = new THREE.Vector3();
        joints.forEach((joint, slot) => {
          posed.addScaledVector(transformed.copy(position).applyMatrix4(matrices[joint]), weights[slot]);
        });
        return posed;
      });
  }

  /** Returns the bind positions of the points whose strongest influence is `joint`. */
  getPositionsOfJoint(joint) {
    return this.points.filter(({ joints }) => joints[0] === joint).map(({ position }) => position);
  }
}

function removeOutliers(points, [fraction, diagonalCount]) {
  const columns = ["x", "y", "z"].map((axis) => Float32Array.from(points, ({ position }) => position[axis]).sort());
  const trimCount = Math.round(fraction * (points.length - 1));
  const corners = [trimCount, -1 - trimCount].flatMap((rank) => columns.map((values) => values.at(rank)));
  const box = new THREE.Box3().setFromArray(corners);
  box.expandByScalar(diagonalCount * box.min.distanceTo(box.max) || Infinity);
  return points.filter(({ position }) => box.containsPoint(position));
}
