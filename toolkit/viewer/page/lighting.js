// The studio lights of toolkit/splats/materials.py, for three.js's materials and for the splats' shader.

import * as THREE from "./three.min.js";

// Directions towards the key and rim lights in view space, and their irradiance divided by pi.
const LIGHTS = [
  { direction: new THREE.Vector3(-0.55, 0.5, 0.67).normalize(), intensity: 0.75 },
  { direction: new THREE.Vector3(0.8, 0.3, -0.52).normalize(), intensity: 0.45 },
];
const AMBIENT_FROM_ABOVE = 0.55;
const AMBIENT_FROM_BELOW = 0.3;
const SPLAT_SPECULAR_REFLECTANCE = 0.016;

export function addLights(scene, camera) {
  const [sky, ground] = [AMBIENT_FROM_ABOVE, AMBIENT_FROM_BELOW].map((level) => new THREE.Color(level, level, level));
  scene.add(camera, new THREE.HemisphereLight(sky, ground, Math.PI));
  for (const { direction, intensity } of LIGHTS) {
    const light = new THREE.DirectionalLight("white", Math.PI * intensity);
    light.position.copy(direction);
    light.target = camera;
    camera.add(light);
  }
}

const directTerms = LIGHTS.map(
  ({ direction, intensity }) => `${intensity} * max(dot(viewNormal, vec3(${direction.toArray()})), 0.0)`,
);

export const diffuseLightingShader = /* glsl */ `
  vec3 applyDiffuseLighting(vec3 srgb, vec3 worldNormal) {
    vec3 viewNormal = mat3(viewMatrix) * worldNormal;
    float ambient = mix(${AMBIENT_FROM_BELOW}, ${AMBIENT_FROM_ABOVE}, 0.5 * worldNormal.y + 0.5);
    vec3 albedo = sRGBTransferEOTF(vec4(max(srgb, 0.0), 1.0)).rgb + ${SPLAT_SPECULAR_REFLECTANCE};
    return min(sRGBTransferOETF(vec4(albedo * (ambient + ${directTerms.join(" + ")}), 1.0)).rgb, 1.0);
  }
`;
