// The glb's splats, meshes, skeleton, blendshapes and clips.

import * as THREE from "./three.min.js";
import { Bones } from "./bones.js";
import { SkinnedPoints } from "./skinned_points.js";
import { addWeightTracks, createSplatPlugin, loadSplatArrays, toFloatArray } from "./splat_loader.js";
import { Splats } from "./splats.js";

const WIREFRAME_STYLE = { color: "#35e0c8", wireframe: true, transparent: true, opacity: 0.18, depthWrite: false };

export async function loadAvatar(url) {
  const response = await fetch(url).catch(() => {
    throw new Error("The request for the file failed. Is toolkit view still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  const gltf = await new THREE.GLTFLoader().register(createSplatPlugin).parseAsync(await response.arrayBuffer(), "");
  const [skeleton] = await gltf.parser.getDependencies("skin");
  const splatArrays = await loadSplatArrays(gltf.parser);
  const names = splatArrays?.blendshapes.map(({ name }) => name) ?? [];
  if (names.length && !gltf.scene.getObjectByProperty("isSkinnedMesh", true)) addWeightTracks(gltf, names);
  const avatar = new Avatar(gltf, skeleton, splatArrays);
  avatar.name = decodeURIComponent(response.headers.get("X-Avatar-Name"));
  avatar.lodCount = Number(response.headers.get("X-Lod-Count"));
  return avatar;
}

class Avatar {
  #morphObjects = [];
  #expression = { name: undefined, weight: 0 };
  #meshViews;

  constructor({ scene, animations }, skeleton, splatArrays) {
    Object.assign(this, { root: scene, clips: animations, skeleton });
    /** The body's primitives, and any props. */
    this.meshes = scene.getObjectsByProperty("isMesh", true);
    scene.traverse((object) => object.morphTargetDictionary && this.#morphObjects.push(object));
    this.blendshapeNames = [...new Set(this.#morphObjects.flatMap((each) => Object.keys(each.morphTargetDictionary)))];
    this.#meshViews = this.meshes.map(createMeshView);
    if (splatArrays) {
      this.splats = new Splats(splatArrays, splatArrays.isSkinned ? skeleton : undefined);
      scene.add(this.splats);
    }
    scene.updateMatrixWorld();
    const points = splatArrays ?? getVertexArrays(this.meshes.find((mesh) => mesh.isSkinnedMesh) ?? this.meshes[0]);
    this.surface = new SkinnedPoints(points, points.isSkinned ? skeleton : undefined);
    const bounds = new THREE.Box3().setFromPoints(this.surface.computePosedPositions());
    /** The diagonal of the bind pose's bounding box, in metres. */
    this.size = bounds.min.distanceTo(bounds.max) || 1;
    if (skeleton) this.bones = new Bones(skeleton, this.surface, this.size);
  }

  /** The first joint where the skeleton branches. A root joint above it may be static while the avatar walks. */
  get hips() {
    const bones = this.skeleton?.bones ?? [];
    return bones.find((bone) => bone.children.filter((child) => child.isBone).length > 1) ?? bones[0];
  }

  /** Overrides the clip's weight of one blendshape, or of none if `name` is undefined. */
  setExpression(name, weight) {
    this.#setWeight(this.#expression.name, 0);
    this.#expression = { name, weight };
  }

  /** Applies the expression, and copies the weights that the clip has set to the splats. */
  updateBlendshapes() {
    this.#setWeight(this.#expression.name, this.#expression.weight);
    this.splats?.setBlendshapeWeights((name) => {
      const object = this.#morphObjects.find(({ morphTargetDictionary }) => Object.hasOwn(morphTargetDictionary, name));
      return object?.morphTargetInfluences[object.morphTargetDictionary[name]] ?? 0;
    });
  }

  /** The mesh and the splats share a surface, so with both visible the mesh is a wireframe of its front faces. */
  setAppearance({ splats, mesh, skeleton, lit }) {
    if (this.splats) Object.assign(this.splats, { visible: splats, lit });
    if (this.bones) this.bones.visible = skeleton;
    for (const view of this.#meshViews) {
      view.mesh.material = lit ? view.litMaterial : view.unlitMaterial;
      Object.assign(view.mesh.material, { visible: mesh, colorWrite: !splats, polygonOffset: splats });
      view.wireframe.visible = mesh && splats;
    }
  }

  #setWeight(name, weight) {
    for (const { morphTargetDictionary, morphTargetInfluences } of this.#morphObjects) {
      if (Object.hasOwn(morphTargetDictionary, name)) morphTargetInfluences[morphTargetDictionary[name]] = weight;
    }
  }
}

function getVertexArrays({ geometry, isSkinnedMesh }) {
  const { position, skinIndex, skinWeight } = geometry.attributes;
  const skin = isSkinnedMesh ? { joints: toFloatArray(skinIndex), weights: toFloatArray(skinWeight) } : {};
  return { count: position.count, positions: toFloatArray(position), isSkinned: Boolean(isSkinnedMesh), ...skin };
}

/** Returns the mesh with its file's material, an unlit copy of that, and a wireframe that is added beside it. */
function createMeshView(mesh) {
  const litMaterial = mesh.material;
  const { map, color, alphaTest, transparent, opacity, depthWrite } = litMaterial;
  const unlitMaterial = new THREE.MeshBasicMaterial({ map, color, alphaTest, transparent, opacity, depthWrite });
  if (map) map.anisotropy = 8;
  // Without tangents, three.js weakens a normal map along the shorter axis of stretched UVs.
  if (litMaterial.normalMap) mesh.geometry.computeTangents();
  for (const material of [litMaterial, unlitMaterial]) {
    Object.assign(material, { side: THREE.DoubleSide, polygonOffsetFactor: 1, polygonOffsetUnits: 1 });
  }
  mesh.frustumCulled = false;
  const wireframe = mesh.clone(false);
  wireframe.material = new THREE.MeshBasicMaterial(WIREFRAME_STYLE);
  Object.assign(wireframe, { name: "", renderOrder: 1, morphTargetInfluences: mesh.morphTargetInfluences });
  mesh.parent.add(wireframe);
  return { mesh, litMaterial, unlitMaterial, wireframe };
}
