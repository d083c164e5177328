// The canvas, the orbit camera and the ground. It renders only when something has changed.

import * as THREE from "./three.min.js";
import { createGround } from "./ground.js";
import { addLights } from "./lighting.js";

const TAN_HALF_FOV = 1 / 4; // vertical; the lens of `toolkit render`
const FRAMING_MARGIN = 1.12; // canvas size over content size
// In multiples of the avatar's size.
const GROUND_RADIUS = 1.5;
const NEAR_PLANE = 0.005;
const FAR_PLANE = 200;
const MIN_DISTANCE = 0.02;
const MAX_DISTANCE = 100;
// Dynamic resolution: each run of slow frames lowers the scale by one step, and each idle period raises it.
const SLOW_FRAME_MS = 40; // above the 33 ms that a battery saver imposes
const SLOW_FRAME_RUN = 4;
const RESOLUTION_STEP = 0.75;
const MIN_RESOLUTION_SCALE = 0.4;
const IDLE_DELAY_MS = 150;
const MAX_TIME_STEP_SECONDS = 0.5; // a hidden tab gets no frames
const MIN_MESH_PIXEL_RATIO = 2; // supersamples the mesh's edges

export function createRenderer(canvas) {
  // No multisampling: splats are smooth already, and their overdraw is the cost of a frame.
  const context = canvas.getContext("webgl2", { antialias: false, powerPreference: "high-performance" });
  if (!context) {
    throw new Error(
      "This viewer needs WebGL2, which this browser has disabled or does not have. Enable its hardware " +
        "acceleration, or try a current Chrome, Edge, Firefox or Safari. toolkit render needs no GPU.",
    );
  }
  return new THREE.WebGLRenderer({ canvas, context });
}

export class Viewport {
  /** Called before each frame is rendered. */
  onFrame = () => {};
  /** Whether the camera follows the clip's root motion. */
  following = true;
  /** False once the user has moved the camera, so that a change of clip or window size leaves it alone. */
  isAutoFramed = true;
  #frameRequest = 0;
  #idleTimer = 0;
  #lastFrameTime;
  #slowFrameCount = 0;
  #resolutionScale = 1;
  #rootOffset = new THREE.Vector3();

  constructor(renderer, avatar, player) {
    if (avatar.splats?.maxTextureHeight > renderer.capabilities.maxTextureSize) {
      throw new Error("The splats exceed this GPU's texture size. Make a smaller copy with toolkit export --splats.");
    }
    const { size } = avatar;
    Object.assign(this, { renderer, avatar, player, canvas: renderer.domElement });
    renderer.autoClear = false;
    this.ground = createGround(GROUND_RADIUS * size);
    this.scene = new THREE.Scene().add(avatar.root, this.ground);
    const fovDegrees = (2 * Math.atan(TAN_HALF_FOV) * 180) / Math.PI;
    this.camera = new THREE.PerspectiveCamera(fovDegrees, 1, NEAR_PLANE * size, FAR_PLANE * size);
    addLights(this.scene, this.camera);
    this.orbit = new THREE.OrbitControls(this.camera, this.canvas);
    const distanceLimits = { minDistance: MIN_DISTANCE * size, maxDistance: MAX_DISTANCE * size };
    Object.assign(this.orbit, { zoomToCursor: true, zoomSpeed: 2, ...distanceLimits });
    this.orbit.mouseButtons.MIDDLE = this.orbit.mouseButtons.RIGHT;
    this.orbit.addEventListener("change", () => {
      this.isAutoFramed = false;
      this.requestRender();
    });
    this.canvas.addEventListener("webglcontextrestored", () => this.requestRender());
    new ResizeObserver(() => this.updateFraming()).observe(this.canvas);
  }

  set background(colour) {
    this.scene.background = new THREE.Color(colour);
  }

  /** Azimuth 0 shows the front, and 90 the left side. */
  setViewAngles(azimuthDegrees, elevationDegrees) {
    const [polar, azimuth] = [90 - elevationDegrees, azimuthDegrees].map((degrees) => (degrees * Math.PI) / 180);
    this.frameClip(new THREE.Vector3().setFromSphericalCoords(1, polar, azimuth));
  }

  /** Moves the camera along the unit vector `backward` to the minimum distance that shows every pose of the clip. */
  frameClip(backward = this.camera.getWorldDirection(new THREE.Vector3()).negate()) {
    const { camera, orbit, canvas } = this;
    this.#followRoot(); // or root motion since the last frame would be applied twice
    const points = this.player.sampleFramingPoints(this.following);
    new THREE.Box3().setFromPoints(points).getCenter(orbit.target);
    camera.position.copy(orbit.target).add(backward);
    camera.lookAt(orbit.target);
    const worldToView = camera.quaternion.clone().invert();
    const aspect = Math.max(canvas.clientWidth, 1) / Math.max(canvas.clientHeight, 1);
    let distance = 0;
    for (const point of points) {
      const { x, y, z } = point.sub(orbit.target).applyQuaternion(worldToView);
      distance = Math.max(distance, z + (FRAMING_MARGIN * Math.max(Math.abs(x) / aspect, Math.abs(y))) / TAN_HALF_FOV);
    }
    camera.position.copy(orbit.target).addScaledVector(backward, distance || this.avatar.size);
    orbit.update();
    this.isAutoFramed = true;
    this.requestRender();
  }

  updateFraming() {
    if (this.isAutoFramed) this.frameClip();
    else this.requestRender();
  }

  /** Multiplies the camera's distance from its target by `factor`. */
  zoomCamera(factor) {
    this.camera.position.lerpVectors(this.orbit.target, this.camera.position.clone(), factor);
    this.orbit.update();
  }

  /** Moves the camera and its target by fractions of the canvas's height. */
  panCamera(right, up) {
    const viewHeight = 2 * TAN_HALF_FOV * this.orbit.getDistance();
    const offset = new THREE.Vector3(right, up, 0).applyQuaternion(this.camera.quaternion);
    this.#translateCamera(offset.multiplyScalar(viewHeight));
    this.orbit.update();
  }

  requestRender() {
    this.canvas.ariaBusy = "true";
    clearTimeout(this.#idleTimer);
    this.#frameRequest ||= requestAnimationFrame((time) => this.#runFrame(time));
  }

  #translateCamera(offset) {
    this.camera.position.add(offset);
    this.orbit.target.add(offset);
  }

  #followRoot() {
    const { rootOffset } = this.player;
    this.ground.position.copy(rootOffset);
    if (this.following) this.#translateCamera(rootOffset.clone().sub(this.#rootOffset));
    this.#rootOffset = rootOffset;
  }

  #runFrame(time) {
    const elapsedMs = time - (this.#lastFrameTime ?? time);
    this.#lastFrameTime = time;
    this.#slowFrameCount = elapsedMs > SLOW_FRAME_MS ? this.#slowFrameCount + 1 : 0;
    if (this.#slowFrameCount === SLOW_FRAME_RUN) {
      this.#resolutionScale = Math.max(this.#resolutionScale * RESOLUTION_STEP, MIN_RESOLUTION_SCALE);
      this.#slowFrameCount = 0;
    }
    this.player.advanceTime(Math.min(elapsedMs / 1000, MAX_TIME_STEP_SECONDS));
    this.#followRoot();
    this.avatar.updateBlendshapes();
    this.onFrame();
    this.#renderScene(this.#resolutionScale);
    this.#frameRequest = 0;
    if (this.player.isAnimating) this.requestRender();
    else this.#idleTimer = setTimeout(() => this.#enterIdle(), IDLE_DELAY_MS);
  }

  #enterIdle() {
    if (this.#resolutionScale < 1) this.#renderScene(1);
    this.#resolutionScale = Math.min(this.#resolutionScale / RESOLUTION_STEP, 1);
    this.#lastFrameTime = undefined;
    this.canvas.ariaBusy = "false";
  }

  #renderScene(resolutionScale) {
    const { renderer, camera, canvas, avatar } = this;
    const pixelRatio = avatar.splats?.visible ? devicePixelRatio : Math.max(devicePixelRatio, MIN_MESH_PIXEL_RATIO);
    const toPixels = (length) => Math.max(Math.round(length * pixelRatio * resolutionScale), 1);
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map(toPixels);
    if (width !== canvas.width || height !== canvas.height) renderer.setSize(width, height, false);
    camera.aspect = width / height;
    camera.updateProjectionMatrix();
    renderer.render(this.scene, camera);
    if (avatar.bones?.visible) {
      avatar.bones.updatePose();
      renderer.clearDepth();
      renderer.render(avatar.bones, camera);
    }
  }
}
