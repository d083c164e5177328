import { Color3, Color4, Engine, FreeCamera, HemisphericLight, ImportMeshAsync, Scene, Vector3 } from "@babylonjs/core";
import "@babylonjs/loaders/glTF/index.js";

window.createPlayer = async (canvas, url, clipName, view) => {
  const engine = new Engine(canvas, false, { preserveDrawingBuffer: true });
  const scene = new Scene(engine);
  scene.useRightHandedSystem = true;
  scene.clearColor = new Color4(0, 0, 0, 0);
  const camera = new FreeCamera("camera", new Vector3(...view.eye), scene);
  camera.setTarget(new Vector3(...view.target));
  camera.fov = (view.fovDegrees * Math.PI) / 180;
  new HemisphericLight("ambient", Vector3.Up(), scene).groundColor = Color3.White();

  const { animationGroups, meshes } = await ImportMeshAsync(url, scene, { pluginExtension: ".glb" });
  for (const group of animationGroups) group.stop();
  const clip = animationGroups.find((group) => group.name === clipName);
  clip.start().pause();
  await scene.whenReadyAsync();
  return {
    drawableCount: meshes.filter((mesh) => mesh.getTotalVertices() > 0).length,
    renderFrame(seconds) {
      clip.goToFrame(seconds * clip.targetedAnimations[0].animation.framePerSecond);
      scene.render();
    },
  };
};
