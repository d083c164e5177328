// Skinned Gaussian splats as a three.js object.

import * as THREE from "./three.min.js";
import { computeSkinningMatrices } from "./skinned_points.js";
import { fragmentShader, vertexShader } from "./splat_shaders.js";
import { SplatSorter } from "./splat_sorter.js";
import * as textures from "./splat_textures.js";

const QUADS_PER_INSTANCE = 256; // an instance of one quad leaves most of a GPU's lanes idle
const RESORT_TOLERANCE = 1e-6;
const INDEX_FORMAT = { ArrayType: Uint32Array, type: THREE.UnsignedIntType, format: THREE.RedIntegerFormat };

export class Splats extends THREE.Mesh {
  #arrays;
  #bindArrays;
  #blendshapeWeights;

  /** `arrays` is the result of loadSplatArrays. Without a skeleton the splats are static. */
  constructor(arrays, skeleton) {
    const jointCount = skeleton?.bones.length ?? 1;
    const material = new THREE.ShaderMaterial({
      vertexShader,
      fragmentShader,
      defines: {
        QUADS_PER_INSTANCE,
        TEXTURE_WIDTH: textures.TEXTURE_WIDTH,
        TEXELS_PER_SPLAT: textures.TEXELS_PER_SPLAT,
        JOINT_RADIX: textures.JOINT_RADIX,
        ANTIALIASED: Number(arrays.antialiased),
        HAS_NORMALS: Number(arrays.hasNormals),
        SPLAT_COUNT: arrays.count,
        HARMONICS: arrays.harmonics.length,
      },
      uniforms: {
        splats: { value: textures.createTexture(arrays.count * textures.TEXELS_PER_SPLAT) },
        harmonics: { value: textures.createHarmonicsTexture(arrays) },
        jointRows: { value: textures.createTexture(3 * jointCount) },
        order: { value: textures.createTexture(arrays.count, INDEX_FORMAT) },
        lit: { value: false },
        viewport: { value: new THREE.Vector2() },
      },
      transparent: true,
      premultipliedAlpha: true,
      depthTest: false,
    });
    super(createQuads(arrays.count), material);
    this.frustumCulled = false;
    this.splatCount = arrays.count;
    this.sourceSkeleton = skeleton; // three.js would treat `skeleton` as a SkinnedMesh's
    this.sorter = new SplatSorter(arrays.positions, arrays.joints, arrays.weights);
    this.sortedDepthRows = [];
    this.#arrays = arrays;
    if (arrays.blendshapes.length) {
      this.#bindArrays = { positions: arrays.positions.slice(), scales: arrays.scales.slice() };
    }
    this.#blendshapeWeights = arrays.blendshapes.map(() => 0);
    textures.writeSplatTexels(material.uniforms.splats.value, arrays, arrays.opacities.keys());
  }

  set lit(value) {
    this.material.uniforms.lit.value = value;
  }

  /** `getWeight` maps a blendshape's name to its weight. Only shapes whose weight changed are rewritten. */
  setBlendshapeWeights(getWeight) {
    const { blendshapes } = this.#arrays;
    const weights = blendshapes.map(({ name }) => getWeight(name));
    const changedShapes = blendshapes.filter((_, shape) => weights[shape] !== this.#blendshapeWeights[shape]);
    if (!changedShapes.length) return;
    this.#blendshapeWeights = weights;
    for (const field of ["positions", "scales"]) {
      const values = this.#arrays[field];
      values.set(this.#bindArrays[field]);
      blendshapes.forEach(({ [field]: { indices, offsets } }, shape) => {
        if (!weights[shape]) return;
        for (let n = 0; n < offsets.length; n++) {
          values[3 * indices[Math.floor(n / 3)] + (n % 3)] += weights[shape] * offsets[n];
        }
      });
    }
    const indices = changedShapes.flatMap(({ positions, scales }) => [...positions.indices, ...scales.indices]);
    textures.writeSplatTexels(this.material.uniforms.splats.value, this.#arrays, new Set(indices));
    this.sortedDepthRows = [];
  }

  /** The height of the largest texture, which the GPU must allow. */
  get maxTextureHeight() {
    const { splats, harmonics } = this.material.uniforms;
    return Math.max(splats.value.image.height, harmonics.value.image.height);
  }

  onBeforeRender(renderer, scene, camera) {
    const { jointRows, order, viewport } = this.material.uniforms;
    renderer.getDrawingBufferSize(viewport.value);
    const skinningMatrices = computeSkinningMatrices(this.sourceSkeleton);
    const forward = camera.getWorldDirection(new THREE.Vector3());
    const depthRows = new Float32Array(4 * skinningMatrices.length);
    skinningMatrices.forEach(({ elements: e }, joint) => {
      for (let column = 0; column < 4; column++) {
        for (let row = 0; row < 3; row++) {
          jointRows.value.image.data[12 * joint + 4 * row + column] = e[4 * column + row];
          depthRows[4 * joint + column] += forward.getComponent(row) * e[4 * column + row];
        }
      }
    });
    jointRows.value.needsUpdate = true;
    // Panning and zooming shift all depths alike, and need no new order.
    if (depthRows.every((value, n) => Math.abs(value - this.sortedDepthRows[n]) < RESORT_TOLERANCE)) return;
    this.sorter.sort(depthRows, order.value.image.data);
    this.sortedDepthRows = depthRows;
    order.value.needsUpdate = true;
  }
}

/** Each vertex holds its corner, and its quad's index in the instance. */
function createQuads(count) {
  const mapQuads = (callback) => Array.from({ length: QUADS_PER_INSTANCE }, (_, quad) => callback(quad)).flat();
  const corners = mapQuads((quad) => [-1, -1, quad, 1, -1, quad, 1, 1, quad, -1, 1, quad]);
  const geometry = new THREE.InstancedBufferGeometry();
  geometry.setAttribute("position", new THREE.BufferAttribute(new Float32Array(corners), 3));
  geometry.setIndex(mapQuads((quad) => [0, 1, 2, 0, 2, 3].map((corner) => 4 * quad + corner)));
  geometry.instanceCount = Math.ceil(count / QUADS_PER_INSTANCE);
  return geometry;
}
