#include "AvatarReader.h"

#include <cstring>
#include <numeric>

#include "GlbFile.h"

namespace AvatarCore
{
namespace
{
constexpr const char* SplatExtension = "KHR_gaussian_splatting";
constexpr size_t MaxFormatVersion = 2;
constexpr uint32_t BlendshapeEntryWords = 7;
constexpr float ShDegreeZeroBasis = 0.28209479f;
constexpr double VisibleSigmas = 3.33; // where an opaque splat fades below 1/255

// As Interchange converts the mesh: swapping Y and Z makes the axes left-handed.
constexpr size_t GltfAxis[3] = {0, 2, 1};
constexpr float CentimetresPerMetre = 100;

struct SplatSource
{
	Json Mesh, Primitive;
};

bool CheckFormat(GlbFile& File)
{
	const size_t Version = File["asset"]["extras"]["avatarToolkit"]["formatVersion"].Index(0);
	if (Version > MaxFormatVersion)
		return File.Fail("formatVersion is " + std::to_string(Version) + ", expected at most " +
			std::to_string(MaxFormatVersion) + ": update the plugin");
	const Json Required = File["extensionsRequired"];
	for (size_t Index = 0; Index < Required.Size(); ++Index)
		if (Required.At(Index).AsString().ends_with("_meshopt_compression"))
			return File.Fail("it has meshopt compression: import it with import_avatars.py, which decodes it");
	return true;
}

bool CheckSplatPrimitive(GlbFile& File, Json Primitive)
{
	if (!Primitive.Exists())
		return File.Fail("one of its levels of detail has no splats");
	if (!Primitive["attributes"]["JOINTS_0"].Exists())
		return File.Fail("its splats are not skinned");
	const Json Extension = Primitive["extensions"][SplatExtension];
	if (Extension["extensions"].Exists() || Extension["kernel"].AsString() != "ellipse")
		return File.Fail("its splats are compressed or not ellipsoids, which is not supported");
	if (Extension["colorSpace"].AsString() != "srgb_rec709_display" || Primitive["attributes"]["JOINTS_1"].Exists())
		return File.Fail("its splats are not sRGB or have more than four influences: convert it with `toolkit export`");
	return true;
}

// One for each level. Searches the meshes, not the nodes: beside a mesh, format 2 has no node for the splats.
bool FindSplatSources(GlbFile& File, std::vector<SplatSource>& Sources)
{
	const Json Meshes = File["meshes"];
	for (size_t MeshIndex = 0; MeshIndex < Meshes.Size(); ++MeshIndex)
	{
		const Json Mesh = Meshes.At(MeshIndex), Primitives = Mesh["primitives"];
		const size_t LevelIndex = Mesh["extras"]["avatarToolkit"]["lod"].Index(0);
		for (size_t Index = 0; Index < Primitives.Size(); ++Index)
		{
			if (!Primitives.At(Index)["extensions"][SplatExtension].Exists())
				continue;
			if (LevelIndex >= MaxLevels)
				return File.Fail("it has the level of detail " + std::to_string(LevelIndex) + ", expected 0 to 7");
			Sources.resize(std::max(Sources.size(), LevelIndex + 1));
			if (Sources[LevelIndex].Primitive.Exists())
				return File.Fail("it has several splat primitives, expected one: merge them with `toolkit export`");
			Sources[LevelIndex] = {Mesh, Primitives.At(Index)};
		}
	}
	if (Sources.empty())
		return File.Fail("it has no splats");
	for (const SplatSource& Source : Sources)
		if (!CheckSplatPrimitive(File, Source.Primitive))
			return false;
	const size_t SkinCount = File["skins"].Size();
	return SkinCount == 1 || File.Fail("it has " + std::to_string(SkinCount) + " skins, expected 1");
}

bool ReadJoints(GlbFile& File, Json Skin, std::vector<Joint>& Joints)
{
	const Json JointNodes = Skin["joints"];
	if (JointNodes.Size() == 0 || JointNodes.Size() > MaxJoints)
		return File.Fail("it has " + std::to_string(JointNodes.Size()) + " joints, expected 1 to 1024");
	const Accessor InverseBinds = File.OpenAccessor(Skin["inverseBindMatrices"], "inverseBindMatrices", "MAT4", 16);
	if (InverseBinds.Count < JointNodes.Size())
		return File.Fail("invalid file: it has fewer inverse bind matrices than joints");
	for (size_t Index = 0; Index < JointNodes.Size(); ++Index)
	{
		const std::string_view Name = File["nodes"].At(JointNodes.At(Index).Index())["name"].AsString();
		if (Name.empty() || Name.size() > 1000)
			return File.Fail("joint " + std::to_string(Index) + " needs a name of 1 to 1000 bytes to bind to a bone");
		// glTF's column-major matrices on column vectors have the bytes of Unreal's row-major ones on row vectors.
		Matrix BindToJoint;
		for (size_t Component = 0; Component < 16; ++Component)
			BindToJoint.M[Component / 4][Component % 4] = InverseBinds.Get(Index, Component);
		const Point Metres = SolveForOrigin(BindToJoint);
		if (!std::isfinite(Metres[0] + Metres[1] + Metres[2]))
			return File.Fail("invalid file: the bind matrix of joint " + std::to_string(Index) + " has no inverse");
		Joint& Added = Joints.emplace_back();
		Added.Name = Name;
		for (size_t Axis = 0; Axis < 3; ++Axis)
			Added.Position[Axis] = CentimetresPerMetre * Metres[GltfAxis[Axis]];
	}
	return true;
}

// Normalises the rotation and weights. Returns why the splat is invalid, or null.
const char* NormaliseSplat(Splat& Value)
{
	float Sum = 0, RotationSquared = 0, WeightSum = 0;
	for (size_t Axis = 0; Axis < 3; ++Axis)
	{
		Sum += Value.Centre[Axis] + Value.Scale[Axis] + Value.Srgb[Axis];
		if (Value.Scale[Axis] < 0)
			return "a negative scale";
	}
	for (size_t Slot = 0; Slot < 4; ++Slot)
	{
		RotationSquared += Value.RotationXyzw[Slot] * Value.RotationXyzw[Slot];
		WeightSum += Value.Weights[Slot];
		if (Value.Weights[Slot] < 0)
			return "a negative weight";
	}
	if (!std::isfinite(Sum + RotationSquared + WeightSum + Value.Opacity))
		return "a value that is not finite";
	if (Value.Opacity < 0 || Value.Opacity > 1)
		return "an opacity outside 0 to 1";
	// The tolerance allows for values quantised to bytes.
	if (std::abs(RotationSquared - 1) > 0.05f)
		return "a rotation that is not a unit quaternion";
	if (std::abs(WeightSum - 1) > 0.05f)
		return "weights that do not sum to 1";
	for (size_t Slot = 0; Slot < 4; ++Slot)
	{
		Value.RotationXyzw[Slot] /= std::sqrt(RotationSquared);
		Value.Weights[Slot] /= WeightSum;
	}
	return nullptr;
}

// Appends a level to Result.
bool ReadLevel(GlbFile& File, const SplatSource& Source, Avatar& Result)
{
	Level Added;
	if (!Result.Levels.empty())
	{
		const double Height = Source.Mesh["extras"]["avatarToolkit"]["screenHeight"].AsNumber();
		if (!(Height > 0 && Height < Result.Levels.back().ScreenHeight))
			return File.Fail("invalid file: its levels' screenHeight values do not decrease from 1 towards 0");
		Added.ScreenHeight = float(Height);
	}
	const Json Attributes = Source.Primitive["attributes"];
	if (const size_t Declared = File["accessors"].At(Attributes["POSITION"].Index())["count"].Index(0);
		Declared > MaxSplats)
		return File.Fail(std::to_string(Declared) + " splats exceed the limit of 16,000,000");
	const Accessor Centres = File.OpenAccessor(Attributes["POSITION"], "POSITION", "VEC3", 3);
	const auto OpenAttribute = [&](const char* Name, const char* Type, size_t Width)
	{
		const Accessor Attribute = File.OpenAccessor(Attributes[Name], Name, Type, Width);
		if (Attribute.Count != Centres.Count)
			File.Fail("invalid file: its " + std::string(Name) + " and POSITION differ in length");
		return Attribute;
	};
	const Accessor Rotations = OpenAttribute("KHR_gaussian_splatting:ROTATION", "VEC4", 4);
	const Accessor Scales = OpenAttribute("KHR_gaussian_splatting:SCALE", "VEC3", 3);
	const Accessor Opacities = OpenAttribute("KHR_gaussian_splatting:OPACITY", "SCALAR", 1);
	const Accessor Harmonics = OpenAttribute("KHR_gaussian_splatting:SH_DEGREE_0_COEF_0", "VEC3", 3);
	const Accessor Influences = OpenAttribute("JOINTS_0", "VEC4", 4);
	const Accessor Weights = OpenAttribute("WEIGHTS_0", "VEC4", 4);
	if (!File.Error.empty())
		return false;

	Added.Splats.resize(Centres.Count);
	for (size_t Index = 0; Index < Centres.Count; ++Index)
	{
		const auto Reject = [&](const char* Reason)
		{ return File.Fail("splat " + std::to_string(Index) + " has " + Reason); };
		Splat& Output = Added.Splats[Index];
		for (size_t Axis = 0; Axis < 3; ++Axis)
		{
			Output.Centre[Axis] = CentimetresPerMetre * Centres.Get(Index, GltfAxis[Axis]);
			Output.Scale[Axis] = CentimetresPerMetre * Scales.Get(Index, GltfAxis[Axis]);
			Output.RotationXyzw[Axis] = -Rotations.Get(Index, GltfAxis[Axis]); // mirroring reverses rotations
			Output.Srgb[Axis] = 0.5f + ShDegreeZeroBasis * Harmonics.Get(Index, Axis);
		}
		Output.RotationXyzw[3] = Rotations.Get(Index, 3);
		Output.Opacity = Opacities.Get(Index, 0);
		for (size_t Slot = 0; Slot < 4; ++Slot)
			Output.Weights[Slot] = Weights.Get(Index, Slot);
		if (const char* Reason = NormaliseSplat(Output))
			return Reject(Reason);

		const double Radius = VisibleSigmas * std::max({Output.Scale[0], Output.Scale[1], Output.Scale[2]});
		uint16_t* const JointSlots[4] =
			{&Output.Joints01[0], &Output.Joints01[1], &Output.Joints23[0], &Output.Joints23[1]};
		for (size_t Slot = 0; Slot < 4; ++Slot)
		{
			const float Influence = Influences.Get(Index, Slot);
			if (!(Influence >= 0 && Influence < float(Result.Joints.size())))
				return Reject("a joint that is not in the skeleton");
			*JointSlots[Slot] = uint16_t(Influence);
			if (Output.Weights[Slot] > 0)
				Result.Joints[size_t(Influence)].Bounds.Include(
					{Output.Centre[0], Output.Centre[1], Output.Centre[2]}, {Radius, Radius, Radius});
		}
	}
	Result.Levels.push_back(std::move(Added));
	return true;
}

struct MorphTarget
{
	SparseVectors Centres, Scales; // Scales may be empty
};

bool OpenMorphTargets(GlbFile& File, const SplatSource& Source, std::vector<MorphTarget>& Targets, Avatar& Result)
{
	const Json Entries = Source.Primitive["targets"];
	if (Entries.Size() > MaxBlendshapes)
		return File.Fail(std::to_string(Entries.Size()) + " blendshapes exceed the limit of 1024");
	size_t OffsetCount = 0;
	for (size_t Index = 0; Index < Entries.Size(); ++Index)
	{
		const std::string Label = "blendshape " + std::to_string(Index);
		const std::string_view Name = Source.Mesh["extras"]["targetNames"].At(Index).AsString();
		if (Name.empty() || Name.size() > 1000)
			return File.Fail(Label + " needs a name of 1 to 1000 bytes to bind to a morph target");
		Result.BlendshapeNames.emplace_back(Name);
		MorphTarget& Target = Targets.emplace_back();
		Target.Centres = File.OpenSparseVectors(Entries.At(Index)["POSITION"], Label);
		if (const Json Scales = Entries.At(Index)["KHR_gaussian_splatting:SCALE"]; Scales.Exists())
		{
			Target.Scales = File.OpenSparseVectors(Scales, Label);
			bool bSameIndices = Target.Scales.Indices.Count == Target.Centres.Indices.Count;
			for (size_t Row = 0; bSameIndices && Row < Target.Scales.Indices.Count; ++Row)
				bSameIndices = Target.Scales.GetIndex(Row) == Target.Centres.GetIndex(Row);
			if (!bSameIndices)
				File.Fail("the SCALE and POSITION of " + Label + " differ in indices: run `toolkit export`");
		}
		OffsetCount += Target.Centres.Indices.Count;
	}
	if (OffsetCount > MaxBlendshapeOffsets)
		File.Fail("its blendshapes exceed the limit of 16,000,000 offsets");
	return File.Error.empty();
}

bool ReadBlendshapes(GlbFile& File, const SplatSource& Source, Avatar& Result)
{
	std::vector<MorphTarget> Targets;
	if (!OpenMorphTargets(File, Source, Targets, Result) || Targets.empty())
		return File.Error.empty();
	// Each of the first words holds the end of its splat's entries, and moves to their start as they are written.
	const size_t SplatCount = Result.Levels[0].Splats.size();
	std::vector<uint32_t>& Words = Result.Blendshapes;
	Words.resize(SplatCount + 1);
	Words[0] = uint32_t(Words.size());
	for (const MorphTarget& Target : Targets)
		for (size_t Element = 0; Element < Target.Centres.Indices.Count; ++Element)
		{
			if (Target.Centres.GetIndex(Element) >= SplatCount)
				return File.Fail("invalid file: a blendshape moves a splat that does not exist");
			Words[Target.Centres.GetIndex(Element)] += BlendshapeEntryWords;
		}
	std::partial_sum(Words.begin(), Words.end(), Words.begin());
	Words.resize(Words.back());
	for (uint32_t Shape = 0; Shape < Targets.size(); ++Shape)
	{
		const auto& [Centres, Scales] = Targets[Shape];
		for (size_t Element = 0; Element < Centres.Indices.Count; ++Element)
		{
			float Offsets[6] = {};
			for (size_t Axis = 0; Axis < 3; ++Axis)
			{
				Offsets[Axis] = CentimetresPerMetre * Centres.Values.Get(Element, GltfAxis[Axis]);
				if (Scales.Values.Count > 0)
					Offsets[3 + Axis] = CentimetresPerMetre * Scales.Values.Get(Element, GltfAxis[Axis]);
				if (!std::isfinite(Offsets[Axis] + Offsets[3 + Axis]))
					return File.Fail("blendshape " + std::to_string(Shape) + " has an offset that is not finite");
			}
			const uint32_t First = Words[Centres.GetIndex(Element)] -= BlendshapeEntryWords;
			Words[First] = Shape;
			std::memcpy(&Words[First + 1], Offsets, sizeof Offsets);
		}
	}
	return true;
}

bool ReadContent(GlbFile& File, Avatar& Result)
{
	std::vector<SplatSource> Sources;
	if (!CheckFormat(File) || !FindSplatSources(File, Sources) || !ReadJoints(File, File["skins"].At(0), Result.Joints))
		return false;
	for (const SplatSource& Source : Sources)
		if (!ReadLevel(File, Source, Result))
			return false;
	if (File["asset"]["extras"]["avatarToolkit"]["splatNormals"].IsTrue())
		Result.NormalAxis = StoredNormalAxis;
	return ReadBlendshapes(File, Sources[0], Result);
}
}

Avatar ReadAvatar(const uint8_t* Bytes, size_t Size)
{
	GlbFile File(Bytes, Size);
	Avatar Result;
	if (!File.Error.empty() || !ReadContent(File, Result))
		Result = {};
	Result.Error = File.Error;
	return Result;
}
}
