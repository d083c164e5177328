#include "AvatarSplatComponent.h"

#include "Animation/MorphTarget.h"
#include "AvatarSplatAsset.h"
#include "AvatarSplatProxy.h"
#include "Components/SkinnedMeshComponent.h"
#include "CoreConversions.h"
#include "Engine/SkinnedAsset.h"
#include "Engine/World.h"
#include "Misc/App.h"
#include "ReferenceSkeleton.h"
#include "RenderingThread.h"

// One attempt to bind splats to a mesh. A failed one is kept too, so that it is reported once.
struct FAvatarSplatLink
{
	TWeakObjectPtr<USkinnedMeshComponent> Mesh;
	TWeakObjectPtr<const USkinnedAsset> MeshAsset;
	TSharedPtr<FAvatarSplatResources> Resources;
	AvatarCore::Binding Binding;
	AvatarCore::Pose Pose;
	TArray<float> BlendshapeWeights;

	bool IsBound() const { return Binding.Error.empty(); }
};

static AvatarCore::Binding BindSplats(const UAvatarSplatAsset& Splats, const USkinnedAsset& MeshAsset)
{
	std::vector<AvatarCore::Joint> Joints;
	for (const FAvatarSplatJoint& Saved : Splats.GetJoints())
	{
		Joints.push_back(
			{ToCore(Saved.Name), ToCore(Saved.Position), {ToCore(Saved.ReachMin), ToCore(Saved.ReachMax)}});
	}
	std::vector<AvatarCore::Bone> Bones;
	const TArray<FMatrix44f>& ComponentToBones = MeshAsset.GetRefBasesInvMatrix();
	for (int32 Index = 0; Index < ComponentToBones.Num(); ++Index)
	{
		Bones.push_back({ToCore(MeshAsset.GetRefSkeleton().GetBoneName(Index).ToString()),
			ToCore(FMatrix(ComponentToBones[Index]))});
	}
	return AvatarCore::Binding(Joints, Bones);
}

// The weights from animation curves and SetMorphTarget, in the order of Names. Empty if no morph target is active.
static TArray<float> GetBlendshapeWeights(const USkinnedMeshComponent& Mesh, const TArray<FName>& Names)
{
	TArray<float> Weights;
	for (const TPair<const UMorphTarget*, int32>& Active : Mesh.ActiveMorphTargets)
	{
		const int32 Shape = Active.Key ? Names.IndexOfByKey(Active.Key->GetFName()) : INDEX_NONE;
		if (Shape != INDEX_NONE && Mesh.MorphTargetWeights.IsValidIndex(Active.Value))
		{
			Weights.SetNumZeroed(Names.Num());
			Weights[Shape] = Mesh.MorphTargetWeights[Active.Value];
		}
	}
	return Weights;
}

// Unlike hiding it, this keeps the mesh's shadows. In the depth pass alone, it would leave a black silhouette.
static void SetMeshVisible(USkinnedMeshComponent& Mesh, bool bVisible)
{
	Mesh.SetRenderInMainPass(bVisible);
	Mesh.SetRenderInDepthPass(bVisible);
	if (!bVisible)
	{
		Mesh.VisibilityBasedAnimTickOption = EVisibilityBasedAnimTickOption::AlwaysTickPoseAndRefreshBones;
	}
}

UAvatarSplatComponent::UAvatarSplatComponent()
{
	PrimaryComponentTick.bCanEverTick = true;
	PrimaryComponentTick.TickGroup = TG_PostUpdateWork; // after animation and ragdolls
	bTickInEditor = true;
	CastShadow = false;
	SetGenerateOverlapEvents(false);
	BodyInstance.SetCollisionEnabled(ECollisionEnabled::NoCollision);
}

void UAvatarSplatComponent::OnRegister()
{
	Super::OnRegister();
	UpdatePose();
	// The level may have been saved with the mesh hidden, and its splat asset deleted since.
	if (USkinnedMeshComponent* Mesh = Cast<USkinnedMeshComponent>(GetAttachParent()); Mesh && !Link.IsValid())
	{
		SetMeshVisible(*Mesh, true);
	}
}

void UAvatarSplatComponent::OnUnregister()
{
	Unlink();
	Super::OnUnregister();
}

void UAvatarSplatComponent::TickComponent(
	float DeltaTime, ELevelTick TickType, FActorComponentTickFunction* ThisTickFunction)
{
	Super::TickComponent(DeltaTime, TickType, ThisTickFunction);
	UpdatePose();
}

void UAvatarSplatComponent::Unlink()
{
	if (Link.IsValid() && Link->IsBound() && Link->Mesh.IsValid())
	{
		SetMeshVisible(*Link->Mesh, true);
	}
	Link.Reset();
}

void UAvatarSplatComponent::UpdatePose()
{
	if (!FApp::CanEverRender())
	{
		return;
	}
	USkinnedMeshComponent* Mesh = Cast<USkinnedMeshComponent>(GetAttachParent());
	const USkinnedAsset* MeshAsset = Mesh ? Mesh->GetSkinnedAsset() : nullptr;
	const TSharedPtr<FAvatarSplatResources> Resources =
		Splats && MeshAsset ? Splats->GetResources() : TSharedPtr<FAvatarSplatResources>();
	if (Link.IsValid() &&
		(Link->Mesh.Get() != Mesh || Link->MeshAsset.Get() != MeshAsset || Link->Resources != Resources))
	{
		Unlink();
		MarkRenderStateDirty();
	}
	if (!Link.IsValid() && Resources.IsValid())
	{
		Link = MakeShared<FAvatarSplatLink>(
			FAvatarSplatLink{Mesh, MeshAsset, Resources, BindSplats(*Splats, *MeshAsset), {}, {}});
		if (GetWorld()->GetFeatureLevel() < ERHIFeatureLevel::SM5)
		{
			Link->Binding.Error = "splats need the desktop renderer";
		}
		UE_CLOG(!Link->IsBound(), LogAvatarSplats, Warning, TEXT("%s shows its mesh instead of %s: %s"),
			*GetReadableName(), *Splats->GetName(), *FromCore(Link->Binding.Error));
		SetMeshVisible(*Mesh, !Link->IsBound());
		MarkRenderStateDirty();
	}
	if (Link.IsValid() && Link->IsBound())
	{
		Link->Pose = Link->Binding.ComputePose([Mesh](size_t BoneIndex)
			{ return ToCore(Mesh->GetBoneTransform(int32(BoneIndex), FTransform::Identity).ToMatrixWithScale()); });
		Link->BlendshapeWeights = GetBlendshapeWeights(*Mesh, Splats->GetBlendshapeNames());
		UpdateBounds();
		MarkRenderTransformDirty();
		MarkRenderDynamicDataDirty();
	}
}

FBoxSphereBounds UAvatarSplatComponent::CalcBounds(const FTransform& LocalToWorld) const
{
	if (!Link.IsValid() || Link->Pose.Bounds.IsEmpty())
	{
		return FBoxSphereBounds(LocalToWorld.GetLocation(), FVector::ZeroVector, 0.0);
	}
	return FBoxSphereBounds(FBox(FromCore(Link->Pose.Bounds.Min), FromCore(Link->Pose.Bounds.Max)))
		.TransformBy(LocalToWorld);
}

FPrimitiveSceneProxy* UAvatarSplatComponent::CreateSceneProxy()
{
	if (!Link.IsValid() || !Link->IsBound())
	{
		return nullptr;
	}
	return new FAvatarSplatProxy(
		this, Link->Resources, {Link->Pose.JointRows, Link->BlendshapeWeights, GetRenderMatrix(), GFrameCounter});
}

void UAvatarSplatComponent::SendRenderDynamicData_Concurrent()
{
	Super::SendRenderDynamicData_Concurrent();
	FAvatarSplatProxy* Proxy = static_cast<FAvatarSplatProxy*>(GetSceneProxy());
	if (Proxy && Link.IsValid() && Link->IsBound())
	{
		const FAvatarSplatFrame Frame =
			{Link->Pose.JointRows, Link->BlendshapeWeights, GetRenderMatrix(), GFrameCounter};
		ENQUEUE_RENDER_COMMAND(SetAvatarSplatFrame)(
			[Proxy, Frame](FRHICommandListImmediate&) { Proxy->SetFrame(Frame); });
	}
}
