// Skins, projects and shades Gaussians, with the constants of toolkit/splats/conventions.py.

import { diffuseLightingShader } from "./lighting.js";

export const vertexShader = /* glsl */ `
  #include <colorspace_pars_fragment>
  ${diffuseLightingShader}
  const float NEAR = 0.01, BLUR_VARIANCE = 0.3, FRUSTUM_MARGIN = 0.15, MIN_ALPHA = 1.0 / 255.0;

  uniform highp usampler2D order;
  uniform highp sampler2D splats, harmonics, jointRows;
  uniform vec2 viewport;
  uniform bool lit;
  flat out vec4 colour;
  out vec2 sigmas;

  ivec2 getTexelCoord(int index) { return ivec2(index % TEXTURE_WIDTH, index / TEXTURE_WIDTH); }
  vec4 fetchSplatTexel(int splat, int n) { return texelFetch(splats, getTexelCoord(splat * TEXELS_PER_SPLAT + n), 0); }

  // The transpose of a joint's 3x4 map from the bind pose to the world.
  mat3x4 fetchJointRows(int joint) {
    return mat3x4(
      texelFetch(jointRows, getTexelCoord(3 * joint), 0),
      texelFetch(jointRows, getTexelCoord(3 * joint + 1), 0),
      texelFetch(jointRows, getTexelCoord(3 * joint + 2), 0));
  }

  vec3 evaluateHarmonics(int splat, vec3 direction) {
    float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
    float basis[15] = float[](
      -0.4886025119 * y, 0.4886025119 * z, -0.4886025119 * x,
      1.0925484306 * x * y, -1.0925484306 * y * z, 0.3153915653 * (2.0 * zz - xx - yy),
      -1.0925484306 * x * z, 0.5462742153 * (xx - yy),
      -0.5900435899 * y * (3.0 * xx - yy), 2.8906114426 * x * y * z, -0.4570457995 * y * (4.0 * zz - xx - yy),
      0.3731763326 * z * (2.0 * zz - 3.0 * xx - 3.0 * yy), -0.4570457995 * x * (4.0 * zz - xx - yy),
      1.4453057213 * z * (xx - yy), -0.5900435899 * x * (xx - 3.0 * yy));
    vec3 sum = vec3(0.0);
    for (int n = 0; n < HARMONICS; n++) {
      sum += basis[n] * texelFetch(harmonics, getTexelCoord(splat * HARMONICS + n), 0).rgb;
    }
    return sum;
  }

  void main() {
    gl_Position = vec4(0.0, 0.0, 2.0, 1.0); // clipped, unless the end is reached
    int rank = gl_InstanceID * QUADS_PER_INSTANCE + int(position.z);
    if (rank >= SPLAT_COUNT) return;
    int splat = int(texelFetch(order, getTexelCoord(rank), 0).r);

    vec4 centreAndOpacity = fetchSplatTexel(splat, 0), weights = fetchSplatTexel(splat, 3);
    vec4 upper = fetchSplatTexel(splat, 1), lowerAndJoints = fetchSplatTexel(splat, 2);
    ivec4 joints = ivec4(ivec2(lowerAndJoints.zw) % JOINT_RADIX, ivec2(lowerAndJoints.zw) / JOINT_RADIX);
    mat3x4 rows = weights[0] * fetchJointRows(joints[0]);
    for (int n = 1; n < 4; n++) if (weights[n] > 0.0) rows += weights[n] * fetchJointRows(joints[n]);
    mat3 linear = transpose(mat3(rows));
    vec3 world = vec4(centreAndOpacity.xyz, 1.0) * rows;

    vec3 local = (viewMatrix * vec4(world, 1.0)).xyz;
    float depth = -local.z, opacity = centreAndOpacity.w;
    if (depth <= NEAR || opacity < MIN_ALPHA) return;
    float focal = 0.5 * viewport.y * projectionMatrix[1][1];
    vec2 centre = focal * local.xy / depth; // pixels from the image centre
    vec2 clampedCentre = clamp(centre, -(0.5 + FRUSTUM_MARGIN) * viewport, (0.5 + FRUSTUM_MARGIN) * viewport);
    mat3x2 toPixels = mat3x2(focal, 0.0, 0.0, focal, clampedCentre) / depth * mat3(viewMatrix) * linear;
    mat3 covariance = mat3(upper.xyz, upper.y, upper.w, lowerAndJoints.x, upper.z, lowerAndJoints.xy);
    mat2 unblurred = toPixels * covariance * transpose(toPixels), ellipse = unblurred + mat2(BLUR_VARIANCE);
    #if ANTIALIASED
      opacity *= sqrt(max(determinant(unblurred), 0.0) / determinant(ellipse));
      if (opacity < MIN_ALPHA) return;
    #endif

    // The quad lies along the ellipse's axes, and extends to where alpha falls to MIN_ALPHA.
    float mean = 0.5 * (ellipse[0][0] + ellipse[1][1]), skew = 0.5 * (ellipse[0][0] - ellipse[1][1]);
    float eigenOffset = length(vec2(skew, ellipse[0][1]));
    vec2 major = skew > 0.0 ? vec2(skew + eigenOffset, ellipse[0][1]) : vec2(ellipse[0][1], eigenOffset - skew);
    major = eigenOffset > 1e-6 ? normalize(major) : vec2(1.0, 0.0);
    sigmas = position.xy * sqrt(2.0 * log(opacity / MIN_ALPHA));
    vec2 extent = sigmas * sqrt(vec2(mean + eigenOffset, max(mean - eigenOffset, BLUR_VARIANCE)));
    vec2 corner = centre + extent.x * major + extent.y * vec2(-major.y, major.x);
    gl_Position = vec4(2.0 * corner / viewport, 0.0, 1.0);

    colour = vec4(fetchSplatTexel(splat, 4).rgb, opacity);
    if (lit) {
      vec3 normal = normalize(transpose(inverse(linear)) * fetchSplatTexel(splat, 5).xyz);
      if (HAS_NORMALS == 0) normal = faceforward(normal, world - cameraPosition, normal);
      colour.rgb = applyDiffuseLighting(colour.rgb, normal);
    }
    #if HARMONICS > 0
      vec3 directionAtBind = normalize((world - cameraPosition) * linear);
      colour.rgb = max(colour.rgb + evaluateHarmonics(splat, directionAtBind), 0.0);
    #endif
  }
`;

// sRGB values go straight to the canvas, which blends them as they are: in gamma space.
export const fragmentShader = /* glsl */ `
  const float MIN_ALPHA = 1.0 / 255.0, MAX_ALPHA = 0.999;

  flat in vec4 colour;
  in vec2 sigmas;

  void main() {
    float alpha = min(colour.a * exp(-0.5 * dot(sigmas, sigmas)), MAX_ALPHA);
    if (alpha < MIN_ALPHA) discard;
    gl_FragColor = vec4(colour.rgb * alpha, alpha);
  }
`;
