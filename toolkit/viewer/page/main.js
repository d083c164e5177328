import { loadAvatar } from "./avatar.js";
import { connectKeyboard } from "./keyboard.js";
import { connectPanel } from "./panel.js";
import { Player } from "./player.js";
import { Viewport, createRenderer } from "./viewport.js";

const INITIAL_AZIMUTH_DEGREES = 15;
const INITIAL_ELEVATION_DEGREES = 8;
const canvas = document.getElementById("view");
const message = document.getElementById("message");

/** Undefined if the page could not start. */
export let viewport;

function showMessage(text) {
  message.textContent = text;
  message.hidden = !text;
}

try {
  const renderer = createRenderer(canvas);
  renderer.debug.onShaderError = (gl, program, vertex, fragment) => {
    const logs = gl.getProgramInfoLog(program) + gl.getShaderInfoLog(vertex) + gl.getShaderInfoLog(fragment);
    showMessage(`A shader failed to compile: ${logs}`);
  };
  canvas.addEventListener("webglcontextlost", () => showMessage("The WebGL context was lost. Reload the page."));
  canvas.addEventListener("webglcontextrestored", () => showMessage(""));
  const avatar = await loadAvatar(`asset.glb${location.search}`);
  const player = new Player(avatar);
  viewport = new Viewport(renderer, avatar, player);
  connectPanel(viewport, player);
  connectKeyboard(viewport, player);
  viewport.setViewAngles(INITIAL_AZIMUTH_DEGREES, INITIAL_ELEVATION_DEGREES);
  showMessage("");
} catch (error) {
  showMessage(error.message);
  canvas.ariaBusy = "false";
}
