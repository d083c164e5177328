// Keyboard shortcuts. A focused control keeps the keys that operate it.

const AZIMUTH_BY_KEY = { 1: 0, 2: 90, 3: 180, 4: 270 };
const ZOOM_STEP = 1.2;
const ZOOM_BY_KEY = { "+": 1 / ZOOM_STEP, "=": 1 / ZOOM_STEP, "-": ZOOM_STEP, _: ZOOM_STEP };
const PAN_STEP = 0.05; // of the canvas's height
// With Shift, and by position, so that the four keys are adjacent in any layout.
const PAN_BY_CODE = { KeyW: [0, PAN_STEP], KeyA: [-PAN_STEP, 0], KeyS: [0, -PAN_STEP], KeyD: [PAN_STEP, 0] };
const LARGE_FRAME_STEP = 10;
// A select also takes printable keys, to find an option by name.
const CONTROL_KEYS = { BUTTON: /^( |Enter)$/, INPUT: /^(Arrow|Page|Home|End)/, SELECT: /^(?!Escape)/ };

export function connectKeyboard(viewport, player) {
  let isPointerInput = false;
  addEventListener("pointerdown", () => (isPointerInput = true));
  addEventListener("keydown", (event) => {
    isPointerInput = false;
    if (event.ctrlKey || event.metaKey || event.altKey || CONTROL_KEYS[event.target.tagName]?.test(event.key)) return;
    if (!handleKey(event, viewport, player)) return;
    event.preventDefault();
    viewport.requestRender();
  });
  // A control used with the pointer gives up the focus, so that Space and the arrows still control playback.
  const releaseFocus = ({ target }) => isPointerInput && target.blur();
  addEventListener("click", (event) => event.target.matches("button, input") && releaseFocus(event));
  addEventListener("change", releaseFocus);
  viewport.canvas.addEventListener("pointerdown", () => document.activeElement.blur());
}

/** Returns whether the key is a shortcut. */
function handleKey({ key, code, shiftKey, repeat }, viewport, player) {
  const clipMenu = document.getElementById("clip");
  const button = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase())}"]`);
  const frameStep = shiftKey ? LARGE_FRAME_STEP : 1;
  const frame = { ArrowLeft: player.frame - frameStep, ArrowRight: player.frame + frameStep, Home: 0, End: -1 }[key];
  const clipStep = { ArrowUp: clipMenu.length - 1, ArrowDown: 1 }[key];
  if (shiftKey && code in PAN_BY_CODE) {
    viewport.panCamera(...PAN_BY_CODE[code]);
  } else if (key in ZOOM_BY_KEY) {
    viewport.zoomCamera(ZOOM_BY_KEY[key]);
  } else if (key === "Escape" && !document.getElementById("keys").hidden) {
    document.getElementById("help").click();
  } else if (button) {
    if (!repeat) button.click();
  } else if (key in AZIMUTH_BY_KEY) {
    viewport.setViewAngles(AZIMUTH_BY_KEY[key], 0);
  } else if (frame !== undefined) {
    player.seekFrame(frame);
  } else if (clipStep) {
    clipMenu.selectedIndex = (clipMenu.selectedIndex + clipStep) % clipMenu.length;
    clipMenu.onchange();
  } else {
    return false;
  }
  return true;
}
