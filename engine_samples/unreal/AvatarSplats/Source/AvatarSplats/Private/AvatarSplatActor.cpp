#include "AvatarSplatActor.h"

#include "AvatarSplatAsset.h"
#include "AvatarSplatComponent.h"
#include "Components/SkeletalMeshComponent.h"
#include "Engine/SkeletalMesh.h"

AAvatarSplatActor::AAvatarSplatActor()
{
	MeshComponent = CreateDefaultSubobject<USkeletalMeshComponent>(TEXT("Mesh"));
	RootComponent = MeshComponent;
	SplatComponent = CreateDefaultSubobject<UAvatarSplatComponent>(TEXT("Splats"));
	SplatComponent->SetupAttachment(MeshComponent);
}

void AAvatarSplatActor::SetAvatar(UAvatarSplatAsset* Avatar)
{
	MeshComponent->SetSkeletalMeshAsset(Avatar ? Avatar->SkeletalMesh.Get() : nullptr);
	SplatComponent->Splats = Avatar;
	SplatComponent->ReregisterComponent(); // shows them immediately, even in a world that does not tick
}
