#include "AvatarSplatAsset.h"

#include "AvatarSplatProxy.h"
#include "CoreConversions.h"
#include "Engine/SkeletalMesh.h"
#include "Engine/SkinnedAssetCommon.h"

template <typename Element>
static TArray<uint8> CopyToByteArray(const std::vector<Element>& Values)
{
	return TArray<uint8>(reinterpret_cast<const uint8*>(Values.data()), int32(Values.size() * sizeof(Element)));
}

FString UAvatarSplatAsset::ReadGlb(TConstArrayView64<uint8> Glb)
{
	const AvatarCore::Avatar Read = AvatarCore::ReadAvatar(Glb.GetData(), size_t(Glb.Num()));
	if (!Read.Error.empty())
	{
		return FromCore(Read.Error);
	}
	Splats = CopyToByteArray(Read.Levels[0].Splats);
	Lods.Reset();
	for (size_t Index = 1; Index < Read.Levels.size(); ++Index)
	{
		FAvatarSplatLod& Added = Lods.AddDefaulted_GetRef();
		Added.ScreenHeight = Read.Levels[Index].ScreenHeight;
		Added.Splats = CopyToByteArray(Read.Levels[Index].Splats);
	}
	Blendshapes = CopyToByteArray(Read.Blendshapes);
	BlendshapeNames.Reset();
	for (const std::string& Name : Read.BlendshapeNames)
	{
		BlendshapeNames.Add(FName(*FromCore(Name)));
	}
	bHasNormals = Read.NormalAxis == AvatarCore::StoredNormalAxis;
	Joints.Reset();
	for (const AvatarCore::Joint& ReadJoint : Read.Joints)
	{
		FAvatarSplatJoint& Added = Joints.AddDefaulted_GetRef();
		Added.Name = FromCore(ReadJoint.Name);
		Added.Position = FromCore(ReadJoint.Position);
		Added.ReachMin = FromCore(ReadJoint.Bounds.Min);
		Added.ReachMax = FromCore(ReadJoint.Bounds.Max);
	}
	Resources.Reset();
	return FString();
}

void UAvatarSplatAsset::ApplyLodScreenSizes()
{
	for (int32 Index = 0; SkeletalMesh && Index < Lods.Num(); ++Index)
	{
		if (FSkeletalMeshLODInfo* Info = SkeletalMesh->GetLODInfo(Index + 1))
		{
			Info->ScreenSize.Default = Lods[Index].ScreenHeight;
			SkeletalMesh->MarkPackageDirty();
		}
	}
}

TSharedPtr<FAvatarSplatResources> UAvatarSplatAsset::GetResources()
{
	if (!Resources.IsValid() && !Splats.IsEmpty())
	{
		constexpr uint32 Stride = sizeof(AvatarCore::Splat);
		Resources = MakeShared<FAvatarSplatResources>();
		Resources->Levels.Add({FAvatarSplatBuffer(Splats, Stride), 1.f});
		for (const FAvatarSplatLod& Lod : Lods)
		{
			Resources->Levels.Add({FAvatarSplatBuffer(Lod.Splats, Stride), Lod.ScreenHeight});
		}
		Resources->Blendshapes = FAvatarSplatBuffer(Blendshapes, sizeof(uint32));
		Resources->NormalAxis = bHasNormals ? AvatarCore::StoredNormalAxis : AvatarCore::ShortestAxis;
	}
	return Resources;
}
