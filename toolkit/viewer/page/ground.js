// A grid on y = 0, with a line each 10 cm and a stronger one each metre. It fades out around the avatar.

import * as THREE from "./three.min.js";

const vertexShader = /* glsl */ `
  out vec2 metres, fromCentre;

  void main() {
    vec4 world = modelMatrix * vec4(position, 1.0);
    metres = world.xz;
    fromCentre = position.xz;
    gl_Position = projectionMatrix * viewMatrix * world;
  }
`;

const fragmentShader = /* glsl */ `
  in vec2 metres, fromCentre;

  // The fraction of this pixel that a line covers. Lines fade out before they alias.
  float getLineCoverage(float spacing) {
    vec2 cells = metres / spacing, perPixel = fwidth(cells);
    vec2 coverage = max(1.0 - abs(fract(cells + 0.5) - 0.5) / perPixel, 0.0);
    coverage *= 1.0 - smoothstep(0.15, 0.5, perPixel);
    return max(coverage.x, coverage.y);
  }

  void main() {
    float fade = 1.0 - smoothstep(0.25, 1.0, length(fromCentre));
    gl_FragColor = vec4(vec3(0.56), fade * max(0.28 * getLineCoverage(0.1), 0.85 * getLineCoverage(1.0)));
  }
`;

export function createGround(radius) {
  const material = new THREE.ShaderMaterial({ vertexShader, fragmentShader, transparent: true, depthWrite: false });
  const ground = new THREE.Mesh(new THREE.PlaneGeometry(2, 2).rotateX(-Math.PI / 2), material);
  ground.scale.setScalar(radius);
  ground.renderOrder = -1; // beneath the splats, which have no depth
  return ground;
}
