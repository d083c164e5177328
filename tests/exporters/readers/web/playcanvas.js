import * as pc from "playcanvas";

window.createPlayer = async (canvas, url, clipName, view) => {
  const graphicsDeviceOptions = { alpha: true, antialias: false, preserveDrawingBuffer: true };
  const app = new pc.Application(canvas, { graphicsDeviceOptions });
  app.scene.ambientLight = pc.Color.WHITE;
  const camera = new pc.Entity();
  camera.addComponent("camera", { fov: view.fovDegrees, clearColor: new pc.Color(0, 0, 0, 0) });
  app.root.addChild(camera);
  camera.setPosition(...view.eye);
  camera.lookAt(...view.target);

  const { resource } = await new Promise((resolve, reject) => {
    const settle = (error, asset) => (error ? reject(error) : resolve(asset));
    app.assets.loadFromUrlAndFilename(url, "avatar.glb", "container", settle);
  });
  const avatar = resource.instantiateRenderEntity();
  app.root.addChild(avatar);
  avatar.addComponent("anim", { activate: true });
  const track = resource.animations.map((asset) => asset.resource).find(({ name }) => name === clipName);
  avatar.anim.assignAnimation("clip", track);
  app.update(0);
  return {
    drawableCount: avatar.findComponents("render").length + avatar.findComponents("gsplat").length,
    renderFrame(seconds) {
      avatar.anim.baseLayer.activeStateCurrentTime = seconds;
      app.update(0);
      app.render();
    },
  };
};
