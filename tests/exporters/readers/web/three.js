import * as THREE from "three";
import { GLTFLoader } from "three/examples/jsm/loaders/GLTFLoader.js";

window.createPlayer = async (canvas, url, clipName, view) => {
  const renderer = new THREE.WebGLRenderer({ canvas, alpha: true, preserveDrawingBuffer: true });
  const camera = new THREE.PerspectiveCamera(view.fovDegrees, 1);
  camera.position.set(...view.eye);
  camera.lookAt(...view.target);

  const { scene, animations } = await new GLTFLoader().loadAsync(url);
  scene.add(new THREE.AmbientLight("white", Math.PI));
  const mixer = new THREE.AnimationMixer(scene);
  mixer.clipAction(THREE.AnimationClip.findByName(animations, clipName)).play();
  let drawableCount = 0;
  scene.traverseVisible((object) => (drawableCount += "geometry" in object));
  return {
    drawableCount,
    renderFrame(seconds) {
      mixer.setTime(seconds);
      renderer.render(scene, camera);
    },
  };
};
