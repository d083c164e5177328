// Binds the splats' joints to a skeletal mesh's bones, by name.
#pragma once

#include <functional>

#include "AvatarReader.h"

namespace AvatarCore
{
struct Bone
{
	std::string Name;
	Matrix ComponentToBone; // in the mesh's reference pose
};

// In the mesh component's space.
struct Pose
{
	std::vector<Row> JointRows; // three for each joint
	Box Bounds;
};

// It skins with the mesh's own reference pose, not the file's, so the bones' axes and order do not matter.
class Binding
{
public:
	Binding(const std::vector<Joint>& Joints, const std::vector<Bone>& Bones);

	// BoneToComponent returns a bone's current matrix. Call this only if Error is empty.
	Pose ComputePose(const std::function<Matrix(size_t)>& BoneToComponent) const;

	std::string Error;

private:
	struct Link
	{
		size_t BoneIndex;
		Matrix ComponentToBone;
		Box Bounds;
	};
	std::vector<Link> Links;
};
}
