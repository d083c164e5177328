// Plays one of the avatar's clips in a loop, or holds the bind pose.

import * as THREE from "./three.min.js";
import { getWorldPosition } from "./bones.js";

const MAX_CLIP_SAMPLES = 200;
const FRAMING_POINT_COUNT = 1500;
const MIN_ROOT_MOTION = 0.2; // of the avatar's size; the sway of an idle clip must not move the camera

export class Player {
  playing = false;
  speed = 1;
  seconds = 0;
  duration = 0;
  lastFrame = 0;
  #hasRootMotion = false;

  constructor(avatar) {
    this.avatar = avatar;
    this.mixer = new THREE.AnimationMixer(avatar.root);
    this.hipsBindPosition = avatar.hips && getWorldPosition(avatar.hips);
  }

  /** Without a clip, selects the bind pose. */
  selectClip(clip) {
    this.mixer.stopAllAction();
    this.action = clip && this.mixer.clipAction(clip).play();
    this.duration = clip?.duration ?? 0;
    this.lastFrame = Math.max(1, ...(clip?.tracks ?? []).map((track) => track.times.length)) - 1;
    this.#setTime(0);
    const distances = clip ? this.#sampleClip(() => this.#getHipsOffset().length()) : [];
    this.#hasRootMotion = Math.max(0, ...distances) > MIN_ROOT_MOTION * this.avatar.size;
  }

  get isAnimating() {
    return this.playing && this.duration > 0;
  }

  get frame() {
    return this.duration && Math.round((this.seconds / this.duration) * this.lastFrame);
  }

  /** The horizontal displacement of the hips, or zero for a clip that stays in place. */
  get rootOffset() {
    return this.#hasRootMotion ? this.#getHipsOffset() : new THREE.Vector3();
  }

  /** Pauses at `frame`, modulo the frame count. */
  seekFrame(frame) {
    const frameCount = this.lastFrame + 1;
    this.playing = false;
    this.#setTime((this.duration * (((frame % frameCount) + frameCount) % frameCount)) / (this.lastFrame || 1));
  }

  advanceTime(seconds) {
    if (this.isAnimating) this.#setTime((this.seconds + this.speed * seconds) % this.duration);
  }

  /** Returns surface points over the whole clip. If `following`, each pose is moved to the current root offset. */
  sampleFramingPoints(following) {
    const currentOffset = this.rootOffset;
    return this.#sampleClip(() => {
      const shift = following ? currentOffset.clone().sub(this.rootOffset) : new THREE.Vector3();
      return this.avatar.surface.computePosedPositions(FRAMING_POINT_COUNT).map((point) => point.add(shift));
    }).flat();
  }

  /** Returns the results of `callback` at evenly spaced times, and restores the current time. */
  #sampleClip(callback) {
    const { seconds } = this;
    const intervalCount = Math.min(this.lastFrame, MAX_CLIP_SAMPLES);
    const results = Array.from({ length: intervalCount + 1 }, (_, sample) => {
      this.#setTime((this.duration * sample) / (intervalCount || 1));
      return callback();
    });
    this.#setTime(seconds);
    return results;
  }

  #getHipsOffset() {
    return getWorldPosition(this.avatar.hips).sub(this.hipsBindPosition).setY(0);
  }

  #setTime(seconds) {
    this.seconds = seconds;
    if (this.action) this.action.time = seconds;
    this.mixer.update(0);
    this.avatar.root.updateMatrixWorld();
  }
}
