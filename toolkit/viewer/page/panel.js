// Connects the page's controls to the viewport and the player. Strings from the file are only ever set as text.

const getElement = (id) => document.getElementById(id);
const isPressed = (id) => getElement(id).ariaPressed === "true";

export function connectPanel(viewport, player) {
  showSummary(viewport.avatar);
  connectToggles(viewport);
  connectTransport(viewport, player);
  connectExpression(viewport);
  connectLodMenu(viewport.avatar.lodCount);
  getElement("fit").onclick = () => viewport.frameClip();
  getElement("help").onclick = () => {
    getElement("help").ariaExpanded = String(!getElement("keys").toggleAttribute("hidden"));
  };
  for (const toolbar of document.querySelectorAll("[inert]")) toolbar.inert = false;
}

function showSummary({ name, splats, meshes, skeleton, clips }) {
  document.title = getElement("name").textContent = name;
  const counts = {
    splats: splats?.splatCount,
    triangles: meshes.reduce((sum, { geometry }) => sum + geometry.index.count / 3, 0),
    joints: skeleton?.bones.length,
  };
  getElement("contents").textContent = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([label, count]) => `${count.toLocaleString("en")} ${label}`)
    .join(" · ");

  const notes = [];
  if (!splats) notes.push("This file has no splats, so its mesh is shown.");
  if (!skeleton) notes.push("This file has no skin, so it cannot be animated.");
  else if (!clips.length) notes.push("This file has no clips. Add one with toolkit export --motion.");
  else if (splats && !splats.sourceSkeleton) notes.push("This file's splats have no skin, so they are static.");
  getElement("notes").textContent = notes.join(" ");
  getElement("notes").hidden = !notes.length;
}

function connectToggles(viewport) {
  const { avatar } = viewport;
  const applyToggles = () => {
    const [splats, mesh, skeleton, lit] = ["splats", "mesh", "skeleton", "studio"].map(isPressed);
    avatar.setAppearance({ splats, mesh, skeleton, lit });
    viewport.ground.visible = isPressed("grid");
    viewport.following = isPressed("follow");
    document.documentElement.classList.toggle("light", isPressed("light"));
    viewport.background = getComputedStyle(document.documentElement).getPropertyValue("--viewport").trim();
    viewport.requestRender();
  };
  const connectToggle = (id, pressed, tooltip, available = true) => {
    const button = getElement(id);
    button.ariaPressed = String(pressed);
    button.disabled = !available;
    button.title = available ? `${tooltip} (${button.dataset.key.toUpperCase()})` : `This file has no ${id}`;
    button.onclick = () => {
      button.ariaPressed = String(!isPressed(id));
      applyToggles();
      if (id === "follow" && (viewport.following || viewport.isAutoFramed)) viewport.frameClip();
    };
  };
  connectToggle("splats", Boolean(avatar.splats), "The Gaussian splats", Boolean(avatar.splats));
  connectToggle("mesh", !avatar.splats, "The textured mesh; a wireframe over the splats", avatar.meshes.length > 0);
  connectToggle("skeleton", false, "The joints: blue is the avatar's left", Boolean(avatar.bones));
  connectToggle("studio", false, "Studio lights on the material or the splats' normals");
  connectToggle("grid", true, "The ground, in 10 cm squares");
  connectToggle("light", false, "A white background");
  connectToggle("follow", true, "The camera follows root motion");
  applyToggles();
}

function connectExpression(viewport) {
  const { avatar } = viewport;
  const [menu, slider] = ["blendshape", "weight"].map(getElement);
  getElement("expression").hidden = !avatar.blendshapeNames.length;
  for (const name of avatar.blendshapeNames) menu.add(new Option(name));
  menu.onchange = slider.oninput = () => {
    slider.disabled = !menu.selectedIndex;
    avatar.setExpression(avatar.blendshapeNames[menu.selectedIndex - 1], slider.valueAsNumber);
    viewport.requestRender();
  };
}

/** The server sends one level at a time, so a change of level reloads the page. */
function connectLodMenu(lodCount) {
  const menu = getElement("lod");
  menu.hidden = lodCount < 2;
  for (let level = 0; level < lodCount; level++) menu.add(new Option(`LOD ${level}`));
  menu.selectedIndex = Number(new URLSearchParams(location.search).get("lod"));
  menu.onchange = () => location.replace(`?lod=${menu.selectedIndex}`);
}

function connectTransport(viewport, player) {
  const { clips } = viewport.avatar;
  const [transport, clipMenu, slider, playButton] = ["transport", "clip", "frame", "play"].map(getElement);
  transport.hidden = !clips.length;
  for (const clip of clips) clipMenu.add(new Option(clip.name));
  clipMenu.onchange = () => {
    player.selectClip(clips[clipMenu.selectedIndex - 1]);
    viewport.updateFraming();
  };
  slider.oninput = () => player.seekFrame(slider.valueAsNumber);
  playButton.onclick = () => (player.isAnimating ? player.seekFrame(player.frame) : (player.playing = true));
  getElement("speed").onchange = (event) => (player.speed = Number(event.target.value));
  for (const type of ["input", "change", "click"]) transport.addEventListener(type, () => viewport.requestRender());

  viewport.onFrame = () => {
    slider.max = player.lastFrame;
    slider.value = player.frame;
    slider.disabled = playButton.disabled = !player.duration;
    const label = player.isAnimating ? "Pause" : "Play";
    if (playButton.textContent !== label) playButton.textContent = label;
    const time = `${player.frame} / ${player.lastFrame} · ${player.seconds.toFixed(2)} s`;
    getElement("time").textContent = player.duration ? time : "";
  };
  clipMenu.selectedIndex = Math.min(clips.length, 1);
  player.selectClip(clips[0]);
  player.playing = !matchMedia("(prefers-reduced-motion: reduce)").matches;
}
