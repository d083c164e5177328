// Reads the KHR_gaussian_splatting primitive of a glb that the toolkit wrote.

import * as THREE from "./three.min.js";

const EXTENSION = "KHR_gaussian_splatting";
const isSplatMesh = ({ primitives }) => Boolean(primitives[0].extensions?.[EXTENSION]);

/** A GLTFLoader plugin that skips a splat mesh. three.js would expand each sparse morph target to all splats. */
export function createSplatPlugin(parser) {
  const loadMesh = (index) => (isSplatMesh(parser.json.meshes[index]) ? Promise.resolve(new THREE.Object3D()) : null);
  return { name: EXTENSION, loadMesh };
}

/** Without a body mesh, the clips' blendshape weights are in their extras. Adds an object that they animate. */
export function addWeightTracks({ scene, animations, parser }, names) {
  const target = new THREE.Object3D();
  target.morphTargetInfluences = names.map(() => 0);
  target.morphTargetDictionary = Object.fromEntries(names.map((name, index) => [name, index]));
  scene.add(target);
  animations.forEach((clip, index) => {
    const weights = parser.json.animations[index].extras?.avatarToolkit?.blendshapeWeights ?? {};
    const keys = Object.values(weights)[0] ?? [0];
    const times = keys.map((_, key) => (clip.duration * key) / (keys.length - 1 || 1));
    const values = keys.flatMap((_, key) => names.map((name) => weights[name]?.[key] ?? 0));
    clip.tracks.push(new THREE.NumberKeyframeTrack(`${target.uuid}.morphTargetInfluences`, times, values));
  });
}

/** Returns the splats as Float32Arrays, or undefined. They are found by mesh, since no node need refer to them. */
export async function loadSplatArrays(parser) {
  const mesh = parser.json.meshes.find(isSplatMesh);
  if (!mesh) return undefined;
  const { attributes, targets = [] } = mesh.primitives[0];
  const loadArray = async (name) =>
    name in attributes ? toFloatArray(await parser.getDependency("accessor", attributes[name])) : undefined;
  const loadBand = (degree) =>
    Array.from({ length: 2 * degree + 1 }, (_, n) => loadArray(`${EXTENSION}:SH_DEGREE_${degree}_COEF_${n}`));
  const [dc, ...harmonics] = (await Promise.all([0, 1, 2, 3].flatMap(loadBand))).filter(Boolean);
  const count = dc.length / 3;
  const record = parser.json.asset.extras?.avatarToolkit ?? {};
  const loadBlendshape = async (target, index) => ({
    name: mesh.extras.targetNames[index],
    positions: await loadSparseOffsets(parser, target.POSITION),
    scales: await loadSparseOffsets(parser, target[`${EXTENSION}:SCALE`]),
  });
  return {
    count,
    dc,
    harmonics,
    positions: await loadArray("POSITION"),
    rotationsXyzw: await loadArray(`${EXTENSION}:ROTATION`),
    scales: await loadArray(`${EXTENSION}:SCALE`),
    opacities: await loadArray(`${EXTENSION}:OPACITY`),
    isSkinned: "JOINTS_0" in attributes,
    // Unskinned splats follow joint 0, which is then the identity.
    joints: Uint16Array.from((await loadArray("JOINTS_0")) ?? { length: 4 * count }),
    weights: (await loadArray("WEIGHTS_0")) ?? new Float32Array(4 * count).map((_, slot) => slot % 4 === 0),
    blendshapes: await Promise.all(targets.map(loadBlendshape)),
    antialiased: Boolean(record.antialiased),
    hasNormals: Boolean(record.splatNormals),
  };
}

/** Undoes any normalisation and interleaving. */
export function toFloatArray(attribute) {
  const { array, count, itemSize } = attribute;
  if (array instanceof Float32Array && array.length === count * itemSize) return array;
  const values = new Float32Array(count * itemSize);
  for (let n = 0; n < values.length; n++) values[n] = attribute.getComponent(Math.floor(n / itemSize), n % itemSize);
  return values;
}

async function loadSparseOffsets(parser, accessorIndex) {
  if (accessorIndex === undefined) return { indices: [], offsets: [] };
  const { count, indices, values } = parser.json.accessors[accessorIndex].sparse;
  const loadView = async (ArrayType, { bufferView, byteOffset }, length) =>
    new ArrayType(await parser.getDependency("bufferView", bufferView), byteOffset, length);
  return {
    indices: await loadView(Uint32Array, indices, count),
    offsets: await loadView(Float32Array, values, 3 * count),
  };
}
