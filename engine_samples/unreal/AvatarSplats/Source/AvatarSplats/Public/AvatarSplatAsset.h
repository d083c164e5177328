#pragma once

#include "CoreMinimal.h"
#include "UObject/Object.h"
#include "AvatarSplatAsset.generated.h"

struct FAvatarSplatResources;
class USkeletalMesh;

/** A joint in the bind pose, and the bounds of the splats that it influences. */
USTRUCT()
struct FAvatarSplatJoint
{
	GENERATED_BODY()

	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	FString Name;

	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	FVector Position = FVector::ZeroVector;

	UPROPERTY()
	FVector ReachMin = FVector::ZeroVector;

	UPROPERTY()
	FVector ReachMax = FVector::ZeroVector;
};

/** A lower level of detail. */
USTRUCT()
struct FAvatarSplatLod
{
	GENERATED_BODY()

	/** The level is drawn while the avatar spans less than this fraction of the screen's height. */
	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	float ScreenHeight = 0;

	UPROPERTY()
	TArray<uint8> Splats;
};

/** An avatar's skinned Gaussian splats. Drag it into a level to place the avatar. */
UCLASS(BlueprintType)
class AVATARSPLATS_API UAvatarSplatAsset : public UObject
{
	GENERATED_BODY()

public:
	/** The mesh from the same glb, which a placed avatar starts with. */
	UPROPERTY(EditAnywhere, BlueprintReadWrite, Category = "Avatar")
	TObjectPtr<USkeletalMesh> SkeletalMesh;

	/** Reads the splats of a glb. On failure, returns the error and leaves the asset unchanged. */
	FString ReadGlb(TConstArrayView64<uint8> Glb);

	const TArray<FAvatarSplatJoint>& GetJoints() const { return Joints; }

	const TArray<FName>& GetBlendshapeNames() const { return BlendshapeNames; }

	/** Gives the LODs of SkeletalMesh the screen sizes of the splats' levels. */
	UFUNCTION(BlueprintCallable, Category = "Avatar")
	void ApplyLodScreenSizes();

	/** The GPU buffers that this asset's components share, or null if there are no splats. */
	TSharedPtr<FAvatarSplatResources> GetResources();

private:
	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	TArray<FAvatarSplatJoint> Joints;

	UPROPERTY()
	TArray<uint8> Splats;

	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	TArray<FAvatarSplatLod> Lods;

	UPROPERTY(VisibleAnywhere, Category = "Avatar")
	TArray<FName> BlendshapeNames;

	UPROPERTY()
	TArray<uint8> Blendshapes;

	UPROPERTY()
	bool bHasNormals = false;

	TSharedPtr<FAvatarSplatResources> Resources;
};
