// Reads a glb's skinned splats into Unreal's axes: centimetres, Z up, facing +Y, left hand on +X.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "AvatarMath.h"

namespace AvatarCore
{
constexpr size_t MaxSplats = 16'000'000, MaxJoints = 1024, MaxLevels = 8;
constexpr size_t MaxBlendshapes = 1024, MaxBlendshapeOffsets = 16'000'000;

// Values of the shaders' SplatNormalAxis. The file's third axis is the second here, because Y and Z are swapped.
constexpr uint32_t StoredNormalAxis = 1, ShortestAxis = 3;

// SkinnedSplat in the shaders.
struct Splat
{
	float Centre[3], Opacity;
	float RotationXyzw[4];
	float Scale[3];
	uint16_t Joints01[2];
	float Srgb[3];
	uint16_t Joints23[2];
	float Weights[4];
};
static_assert(sizeof(Splat) == 80);

// In the bind pose.
struct Joint
{
	std::string Name;
	Point Position;
	Box Bounds; // of the splats that it influences
};

struct Level
{
	std::vector<Splat> Splats;
	float ScreenHeight = 1; // a lower level is drawn while the avatar spans less than this fraction of the screen
};

struct Avatar
{
	std::vector<Level> Levels; // of detail, from the highest
	std::vector<std::string> BlendshapeNames;
	std::vector<uint32_t> Blendshapes; // SplatBlendshapes in the shaders, for level 0; empty without blendshapes
	uint32_t NormalAxis = ShortestAxis;
	std::vector<Joint> Joints;
	std::string Error; // one line; if it is set, the other members are empty
};

Avatar ReadAvatar(const uint8_t* Bytes, size_t Size);
}
