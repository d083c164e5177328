#include "BoneBinding.h"

#include <unordered_map>

namespace AvatarCore
{
namespace
{
constexpr double ToleranceCentimetres = 0.1;
constexpr size_t MaxMissingNames = 5;

// Unreal compares names case-insensitively, and its import replaces punctuation in them.
std::string MakeBoneKey(std::string Name)
{
	for (char& Character : Name)
	{
		const bool bKept = (Character >= 'a' && Character <= 'z') || (Character >= '0' && Character <= '9') ||
			(Character & 0x80) != 0;
		Character = bKept ? Character : Character >= 'A' && Character <= 'Z' ? char(Character - 'A' + 'a') : '_';
	}
	return Name;
}
}

Binding::Binding(const std::vector<Joint>& Joints, const std::vector<Bone>& Bones)
{
	std::unordered_map<std::string, size_t> BoneByKey;
	for (size_t Index = 0; Index < Bones.size(); ++Index)
		BoneByKey.emplace(MakeBoneKey(Bones[Index].Name), Index);

	std::string Missing;
	size_t MissingCount = 0;
	for (const Joint& SplatJoint : Joints)
	{
		const auto Found = BoneByKey.find(MakeBoneKey(SplatJoint.Name));
		if (Found == BoneByKey.end())
		{
			if (++MissingCount <= MaxMissingNames)
				Missing += (Missing.empty() ? "" : ", ") + SplatJoint.Name;
			continue;
		}
		const Matrix& ComponentToBone = Bones[Found->second].ComponentToBone;
		Links.push_back({Found->second, ComponentToBone, SplatJoint.Bounds});
		// Detects a mirrored, rotated or scaled import, or another avatar's mesh.
		const Point Position = SolveForOrigin(ComponentToBone);
		const double Distance =
			std::hypot(Position[0] - SplatJoint.Position[0], Position[1] - SplatJoint.Position[1],
				Position[2] - SplatJoint.Position[2]);
		if (Error.empty() && !(Distance <= ToleranceCentimetres))
			Error = "the mesh's bone " + SplatJoint.Name +
				" is over 1 mm from the splats' joint: import the mesh from the same glb, "
				"with no offset, rotation or scale, and without Use T0 As Ref Pose";
	}
	if (MissingCount > MaxMissingNames)
		Missing += " and " + std::to_string(MissingCount - MaxMissingNames) + " more";
	if (MissingCount > 0)
		Error = "the mesh lacks the bones " + Missing + ": import the mesh and the splats from the same glb";
}

Pose Binding::ComputePose(const std::function<Matrix(size_t)>& BoneToComponent) const
{
	Pose Result;
	Result.JointRows.reserve(3 * Links.size());
	for (const Link& JointLink : Links)
	{
		const Matrix BindToPose = JointLink.ComponentToBone * BoneToComponent(JointLink.BoneIndex);
		for (int Axis = 0; Axis < 3; ++Axis)
			Result.JointRows.push_back(GetShaderRow(BindToPose, Axis));
		// A skinned splat is a convex combination of its per-joint positions, so it stays inside these bounds.
		Result.Bounds.IncludeTransformed(JointLink.Bounds, BindToPose);
	}
	return Result;
}
}
