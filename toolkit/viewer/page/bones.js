// The skeleton as octahedral bones: blue on the avatar's left, orange on its right.

import * as THREE from "./three.min.js";

const [LEFT_COLOUR, CENTRE_COLOUR, RIGHT_COLOUR] = ["#4da3ff", "#f2d64b", "#ff7a45"].map((hex) => new THREE.Color(hex));
const UP = new THREE.Vector3(0, 1, 0);
const MAX_CENTRE_OFFSET = 0.01; // of the avatar's size
const MAX_BONE_RADIUS = 0.011; // of the avatar's size
const RADIUS_PER_LENGTH = 0.12;
const WAIST_HEIGHT = 0.15; // of a bone's length
const FACE_SHADES = [1, 0.55, 0.3, 0.7, 0.45, 0.8, 0.35, 0.9];

export class Bones extends THREE.InstancedMesh {
  /** The skeleton must be in its bind pose. `surface` is the avatar's SkinnedPoints, and `size` is in metres. */
  constructor(skeleton, surface, size) {
    // Each segment runs from a joint to a tip in that joint's frame, so that it shows the joint's twist.
    const segments = skeleton.bones.flatMap((joint, index) => {
      const tips = joint.children.filter((child) => child.isBone).map((child) => child.position);
      const endTip = findEndTip(joint, surface.skeleton ? surface.getPositionsOfJoint(index) : []);
      return (endTip ? [...tips, endTip] : tips).map((tip) => ({ joint, tip }));
    });
    super(createOctahedron(), new THREE.MeshBasicMaterial({ vertexColors: true }), segments.length);
    Object.assign(this, { segments, maxRadius: MAX_BONE_RADIUS * size, frustumCulled: false });
    const centreX = getWorldPosition(skeleton.bones[0]).x;
    segments.forEach(({ joint, tip }, index) => {
      const offset = (joint.localToWorld(tip.clone()).x - centreX) / size;
      const sideColour = offset > 0 ? LEFT_COLOUR : RIGHT_COLOUR;
      this.setColorAt(index, Math.abs(offset) > MAX_CENTRE_OFFSET ? sideColour : CENTRE_COLOUR);
    });
  }

  updatePose() {
    this.segments.forEach(({ joint, tip }, index) => {
      const length = tip.length();
      const radius = Math.min(RADIUS_PER_LENGTH * length, this.maxRadius);
      const rotation = new THREE.Quaternion().setFromUnitVectors(UP, length > 0 ? tip.clone().normalize() : UP);
      const matrix = new THREE.Matrix4().makeRotationFromQuaternion(rotation);
      this.setMatrixAt(index, matrix.scale(new THREE.Vector3(radius, length, radius)).premultiply(joint.matrixWorld));
    });
    this.instanceMatrix.needsUpdate = true;
  }
}

export function getWorldPosition(object) {
  return new THREE.Vector3().setFromMatrixPosition(object.matrixWorld);
}

/**
 * No child joint ends the head, a fingertip or a toe, so its bone extends through the `positions` that it skins:
 * upward for the head, and through their centroid otherwise. Returns the tip in the joint's frame, if it needs one.
 */
function findEndTip(joint, positions) {
  const isHead = /head$/i.test(joint.name);
  if (!positions.length || (!isHead && joint.children.some((child) => child.isBone))) return undefined;
  const origin = getWorldPosition(joint);
  const offsets = positions.map((position) => position.clone().sub(origin));
  const direction = isHead ? UP : offsets.reduce((sum, offset) => sum.add(offset), new THREE.Vector3()).normalize();
  const length = Math.max(0, ...offsets.map((offset) => offset.dot(direction)));
  return joint.worldToLocal(origin.addScaledVector(direction, length));
}

/** From the origin to y = 1. Each face has its own shade, so it needs no light. */
function createOctahedron() {
  const geometry = new THREE.OctahedronGeometry();
  const { position } = geometry.attributes;
  const shades = new Float32Array(3 * position.count);
  for (let vertex = 0; vertex < position.count; vertex++) {
    position.setY(vertex, [0, WAIST_HEIGHT, 1][Math.round(position.getY(vertex)) + 1]);
    shades.fill(FACE_SHADES[Math.floor(vertex / 3)], 3 * vertex, 3 * vertex + 3);
  }
  return geometry.setAttribute("color", new THREE.BufferAttribute(shades, 3));
}
