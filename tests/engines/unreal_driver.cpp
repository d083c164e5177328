// Runs the Unreal plugin's engine-free core.
//   read GLB...                prints a line for each file: its error, or "ok"
//   pose GLB SCENE SPLATS      writes level 0's splat and blendshape buffers, and prints the error or the shaders' other inputs as JSON
// SCENE is text: the number of bones; each one's name, component-to-bone and bone-to-component; then two frames' transforms.
#include <fstream>
#include <iomanip>
#include <iostream>

// One translation unit, as in Unreal's unity builds.
#include "AvatarReader.cpp"
#include "BoneBinding.cpp"
#include "GlbFile.cpp"
#include "ViewRows.h"

using namespace AvatarCore;

extern "C" const char* __asan_default_options()
{
	return "max_allocation_size_mb=64:detect_leaks=0";
}

static Avatar LoadAvatar(const char* Path)
{
	std::ifstream File(Path, std::ios::binary | std::ios::ate);
	std::vector<char> Bytes(size_t(File.tellg()));
	File.seekg(0).read(Bytes.data(), std::streamsize(Bytes.size()));
	return ReadAvatar(reinterpret_cast<const uint8_t*>(Bytes.data()), Bytes.size());
}

static std::istream& operator>>(std::istream& Stream, Matrix& Read)
{
	for (auto& Components : Read.M)
		Stream >> Components[0] >> Components[1] >> Components[2] >> Components[3];
	return Stream;
}

template <typename Container>
static void PrintArray(const char* Name, const Container& Values)
{
	std::cout << std::quoted(Name) << ":[";
	const char* Separator = "";
	for (const auto& Components : Values)
		for (const double Value : Components)
		{
			std::cout << Separator << std::setprecision(17) << Value;
			Separator = ",";
		}
	std::cout << "],";
}

int main(int Count, char** Arguments)
{
	if (std::string(Arguments[1]) == "read")
	{
		for (int Index = 2; Index < Count; ++Index)
		{
			const Avatar Read = LoadAvatar(Arguments[Index]);
			std::cout << (Read.Error.empty() ? "ok" : Read.Error) << "\n";
		}
		return 0;
	}
	const Avatar Read = LoadAvatar(Arguments[2]);
	const std::vector<Splat> Splats = Read.Levels.empty() ? std::vector<Splat>() : Read.Levels[0].Splats;
	std::ofstream(Arguments[4], std::ios::binary)
		.write(reinterpret_cast<const char*>(Splats.data()), std::streamsize(Splats.size() * sizeof(Splat)))
		.write(reinterpret_cast<const char*>(Read.Blendshapes.data()), std::streamsize(4 * Read.Blendshapes.size()));

	std::ifstream Scene(Arguments[3]);
	size_t BoneCount = 0;
	Scene >> BoneCount;
	std::vector<Bone> Bones(BoneCount);
	std::vector<Matrix> BoneToComponent(BoneCount);
	for (size_t Index = 0; Index < BoneCount; ++Index)
		Scene >> Bones[Index].Name >> Bones[Index].ComponentToBone >> BoneToComponent[Index];
	FrameTransforms Frames[2];
	for (FrameTransforms& Next : Frames)
		Scene >> Next.ComponentToWorld >> Next.WorldToView >> Next.ViewToClip >> Next.Jitter[0] >> Next.Jitter[1];

	const Binding Bound(Read.Joints, Bones);
	std::cout << "{\"NormalAxis\":" << Read.NormalAxis << ",\"BlendshapeNames\":\"";
	for (const std::string& Name : Read.BlendshapeNames)
		std::cout << Name << " ";
	std::cout << "\",";
	std::vector<std::array<double, 2>> Levels;
	for (const Level& Next : Read.Levels)
		Levels.push_back({double(Next.Splats.size()), Next.ScreenHeight});
	PrintArray("Levels", Levels);
	if (Bound.Error.empty())
	{
		const Pose Posed = Bound.ComputePose([&](size_t Index) { return BoneToComponent[Index]; });
		const ViewRows Rows = MakeViewRows(Frames[0], Frames[1]);
		PrintArray("JointRows", Posed.JointRows);
		PrintArray("Bounds", std::array{Posed.Bounds.Min, Posed.Bounds.Max});
		PrintArray("PoseToClip", Rows.PoseToClip);
		PrintArray("PreviousPoseToClip", Rows.PreviousPoseToClip);
		PrintArray("WorldToPose", Rows.WorldToPose);
		PrintArray("PoseToDepth", std::array<Row, 1>{Rows.PoseToDepth});
	}
	std::cout << "\"Error\":" << std::quoted(Read.Error + Bound.Error) << "}\n";
}
