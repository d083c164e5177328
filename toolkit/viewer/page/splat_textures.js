// A glb's splat attributes, as the textures that the vertex shader indexes.

import * as THREE from "./three.min.js";

export const TEXTURE_WIDTH = 4096;
export const TEXELS_PER_SPLAT = 6;
export const JOINT_RADIX = 1024; // the maximum joint count, so two indices share a float exactly
const DC_BASIS = 0.28209479177387814;

/** Returns a texture of at least `texelCount` texels, in rows of TEXTURE_WIDTH. */
export function createTexture(
  texelCount,
  { ArrayType = Float32Array, type = THREE.FloatType, format = THREE.RGBAFormat } = {},
) {
  const width = Math.min(Math.max(texelCount, 1), TEXTURE_WIDTH);
  const height = Math.ceil(Math.max(texelCount, 1) / TEXTURE_WIDTH);
  const data = new ArrayType(width * height * (format === THREE.RGBAFormat ? 4 : 1));
  const texture = new THREE.DataTexture(data, width, height, format, type);
  texture.needsUpdate = true;
  return texture;
}

/**
 * Writes the splats at `indices`. Each has six texels: centre and opacity; covariance xx xy xz yy; yz zz and the
 * joints; weights; colour; normal. Without stored normals, the normal is the shortest axis.
 */
export function writeSplatTexels(texture, arrays, indices) {
  const { positions, rotationsXyzw, scales, opacities, dc, joints, weights, hasNormals } = arrays;
  const data = texture.image.data;
  const rotation = new THREE.Quaternion();
  const axes = new THREE.Matrix4();
  const e = axes.elements;
  const variances = [0, 0, 0];
  const getCovariance = (i, j) =>
    e[i] * e[j] * variances[0] + e[i + 4] * e[j + 4] * variances[1] + e[i + 8] * e[j + 8] * variances[2];
  for (const n of indices) {
    axes.makeRotationFromQuaternion(rotation.fromArray(rotationsXyzw, 4 * n).normalize());
    for (let i = 0; i < 3; i++) variances[i] = Math.max(scales[3 * n + i], 0) ** 2;
    const normalAxis = hasNormals ? 2 : variances.indexOf(Math.min(...variances));
    let offset = 4 * TEXELS_PER_SPLAT * n;
    for (let i = 0; i < 3; i++) data[offset++] = positions[3 * n + i];
    data[offset++] = opacities[n];
    for (let i = 0; i < 3; i++) for (let j = i; j < 3; j++) data[offset++] = getCovariance(i, j);
    for (let i = 0; i < 2; i++) data[offset++] = joints[4 * n + i] + JOINT_RADIX * joints[4 * n + i + 2];
    for (let i = 0; i < 4; i++) data[offset++] = weights[4 * n + i];
    for (let i = 0; i < 3; i++) data[offset + i] = 0.5 + DC_BASIS * dc[3 * n + i];
    for (let i = 0; i < 3; i++) data[offset + 4 + i] = e[4 * normalAxis + i];
  }
  texture.needsUpdate = true;
}

/** One texel for each coefficient above band 0. */
export function createHarmonicsTexture({ count, harmonics }) {
  const texture = createTexture(count * harmonics.length, { ArrayType: Uint16Array, type: THREE.HalfFloatType });
  const data = texture.image.data;
  for (let n = 0, offset = 0; n < count; n++) {
    for (let coefficient = 0; coefficient < harmonics.length; coefficient++, offset += 4) {
      for (let i = 0; i < 3; i++) data[offset + i] = THREE.DataUtils.toHalfFloat(harmonics[coefficient][3 * n + i]);
    }
  }
  return texture;
}
