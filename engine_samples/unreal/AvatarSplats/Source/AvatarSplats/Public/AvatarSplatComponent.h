#pragma once

#include "Components/PrimitiveComponent.h"
#include "CoreMinimal.h"
#include "AvatarSplatComponent.generated.h"

class UAvatarSplatAsset;
class USkinnedMeshComponent;
struct FAvatarSplatLink;

/** Draws splats on the bones of the skeletal mesh that it is attached to. That mesh then only casts the shadows. */
UCLASS(ClassGroup = Rendering, meta = (BlueprintSpawnableComponent))
class AVATARSPLATS_API UAvatarSplatComponent : public UPrimitiveComponent
{
	GENERATED_BODY()

public:
	UAvatarSplatComponent();

	/** If this is empty or does not fit the mesh, the mesh shows instead. */
	UPROPERTY(EditAnywhere, BlueprintReadWrite, Category = "Avatar")
	TObjectPtr<UAvatarSplatAsset> Splats;

	virtual void TickComponent(float DeltaTime, ELevelTick TickType, FActorComponentTickFunction* ThisTickFunction) override;
	virtual FBoxSphereBounds CalcBounds(const FTransform& LocalToWorld) const override;
	virtual FPrimitiveSceneProxy* CreateSceneProxy() override;

protected:
	virtual void OnRegister() override;
	virtual void OnUnregister() override;
	virtual void SendRenderDynamicData_Concurrent() override;

private:
	/** Links to the parent mesh if it or the splats have changed, and reads its bones. */
	void UpdatePose();
	void Unlink();

	TSharedPtr<FAvatarSplatLink> Link;
};
