import * as THREE from "three";
import { GLTFLoader } from "three/examples/jsm/loaders/GLTFLoader.js";
import { VRMLoaderPlugin } from "@pixiv/three-vrm";

window.loadVrm = async (canvas, url) => {
  const loader = new GLTFLoader().register((parser) => new VRMLoaderPlugin(parser));
  const { vrm } = (await loader.loadAsync(url)).userData;
  const renderer = new THREE.WebGLRenderer({ canvas, alpha: true, preserveDrawingBuffer: true });
  const scene = new THREE.Scene().add(vrm.scene, new THREE.AmbientLight("white", Math.PI));
  scene.traverse((object) => (object.frustumCulled = false));
  const getPosition = (node) => node.getWorldPosition(new THREE.Vector3());
  return {
    vrm,
    getBonePosition: (name) => getPosition(vrm.humanoid.getRawBoneNode(name)).toArray(),

    /** Returns the spring joints' tips, relative to the hips. */
    getSpringTips() {
      const hips = getPosition(vrm.humanoid.getRawBoneNode("hips"));
      return [...vrm.springBoneManager.joints].map((joint) => getPosition(joint.child).sub(hips).toArray());
    },

    /** Moves `node` along +X at `speed` metres per second, and simulates it at 60 steps per second. */
    simulateMotion(seconds, speed = 0, node = vrm.scene) {
      for (let step = 0; step < seconds * 60; step++) {
        node.position.x += speed / 60;
        vrm.scene.updateMatrixWorld();
        vrm.update(1 / 60);
      }
    },

    /** Returns a base64 PNG from the front, `size` metres wide, centred on a bone. */
    renderBone(name, size) {
      const camera = new THREE.OrthographicCamera(-size / 2, size / 2, size / 2, -size / 2);
      camera.position.copy(getPosition(vrm.humanoid.getRawBoneNode(name))).z += 3;
      renderer.render(scene, camera);
      return canvas.toDataURL().split(",")[1];
    },
  };
};
