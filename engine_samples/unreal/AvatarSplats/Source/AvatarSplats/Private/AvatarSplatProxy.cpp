#include "AvatarSplatProxy.h"

#include "AvatarSplatPasses.h"
#include "Core/ViewRows.h"
#include "CoreConversions.h"
#include "EngineModule.h"
#include "GlobalShader.h"
#include "HAL/IConsoleManager.h"
#include "Misc/EngineVersionComparison.h"
#include "Misc/ScopeLock.h"
#include "RenderGraphBuilder.h"
#include "RenderGraphUtils.h"
#include "RendererInterface.h"
#include "SceneManagement.h"
#include "SceneView.h"

DEFINE_LOG_CATEGORY(LogAvatarSplats);

static TAutoConsoleVariable<bool> CVarSplatLighting(TEXT("r.AvatarSplats.Lighting"), true,
	TEXT("Whether splats take the directional light and the sky light. Otherwise they keep the photo's colours."),
	ECVF_RenderThreadSafe);

static TAutoConsoleVariable<bool> CVarUndoToneCurve(TEXT("r.AvatarSplats.UndoToneCurve"), true,
	TEXT("Whether unlit splats pass through the inverse of the default film curve, which keeps the photo's contrast."),
	ECVF_RenderThreadSafe);

// Scenes may add and remove proxies on worker threads.
static FCriticalSection GAvatarSplatProxiesLock;
static TArray<const FAvatarSplatProxy*> GAvatarSplatProxies;

FAvatarSplatBuffer::FAvatarSplatBuffer(const TArray<uint8>& InBytes, uint32 InStride) : Bytes(InBytes), Stride(InStride)
{
	if (Bytes.IsEmpty())
	{
		Bytes.SetNumZeroed(int32(Stride));
	}
	Count = uint32(Bytes.Num()) / Stride;
}

FRDGBufferRef FAvatarSplatBuffer::Register(FRDGBuilder& GraphBuilder)
{
	if (!Uploaded.IsValid())
	{
		Uploaded = GraphBuilder.ConvertToExternalBuffer(CreateStructuredBuffer(GraphBuilder,
			TEXT("AvatarSplats.Asset"), Stride, Count, Bytes.GetData(), Bytes.Num()));
		Bytes.Empty();
	}
	return GraphBuilder.RegisterExternalBuffer(Uploaded);
}

FAvatarSplatProxy::FAvatarSplatProxy(const UPrimitiveComponent* Component,
	TSharedPtr<FAvatarSplatResources> InResources, const FAvatarSplatFrame& First)
	: FPrimitiveSceneProxy(Component), Resources(MoveTemp(InResources)), CurrentFrame(First), PreviousFrame(First)
{
}

void FAvatarSplatProxy::CreateRenderThreadResources(FRHICommandListBase& RHICmdList)
{
	const FScopeLock Lock(&GAvatarSplatProxiesLock);
	GAvatarSplatProxies.Add(this);
}

void FAvatarSplatProxy::DestroyRenderThreadResources()
{
	const FScopeLock Lock(&GAvatarSplatProxiesLock);
	GAvatarSplatProxies.Remove(this);
}

SIZE_T FAvatarSplatProxy::GetTypeHash() const
{
	static const char UniqueAddress = 0;
	return reinterpret_cast<SIZE_T>(&UniqueAddress);
}

void FAvatarSplatProxy::SetFrame(const FAvatarSplatFrame& Next)
{
	if (Next.FrameCounter != CurrentFrame.FrameCounter)
	{
		PreviousFrame = MoveTemp(CurrentFrame);
	}
	CurrentFrame = Next;
}

bool FAvatarSplatProxy::IsVisibleIn(const FSceneView& View) const
{
	const FPrimitiveComponentId Id = GetPrimitiveComponentId();
	return &GetScene() == View.Family->Scene && IsShown(&View) && !View.HiddenPrimitives.Contains(Id) &&
		(!View.ShowOnlyPrimitives.IsSet() || View.ShowOnlyPrimitives->Contains(Id)) &&
		View.ViewFrustum.IntersectBox(GetBounds().Origin, GetBounds().BoxExtent);
}

int32 FAvatarSplatProxy::SelectLevel(const FSceneView& View) const
{
	const float ScreenHeight = ComputeBoundsScreenSize(GetBounds().Origin, float(GetBounds().BoxExtent.GetMax()), View);
	int32 Index = 0;
	while (Index + 1 < Resources->Levels.Num() && ScreenHeight < Resources->Levels[Index + 1].ScreenHeight)
	{
		++Index;
	}
	return Index;
}

FAvatarSplatBatch FAvatarSplatProxy::MakeBatch(FRDGBuilder& GraphBuilder, const FSceneView& View) const
{
	const auto MakeFrameTransforms = [](const FMatrix& ComponentToWorld, const FViewMatrices& Camera)
		-> AvatarCore::FrameTransforms
	{
		const FVector2D Jitter = Camera.GetTemporalAAJitter();
#if UE_VERSION_OLDER_THAN(5, 8, 0)
		const FMatrix& WorldToView = Camera.GetViewMatrix();
		const FMatrix& ViewToClip = Camera.GetProjectionMatrix();
#else
		const FMatrix& WorldToView = Camera.GetWorldToView();
		const FMatrix& ViewToClip = Camera.GetViewToClip();
#endif
		return {ToCore(ComponentToWorld), ToCore(WorldToView), ToCore(ViewToClip), {Jitter.X, Jitter.Y}};
	};
	const auto Upload = [&GraphBuilder](const std::vector<AvatarCore::Row>& JointRows)
	{
		constexpr uint32 Stride = sizeof(AvatarCore::Row);
		return CreateStructuredBuffer(GraphBuilder, TEXT("AvatarSplats.JointRows"), Stride, uint32(JointRows.size()),
			JointRows.data(), JointRows.size() * Stride);
	};
	// An avatar that did not tick in this frame, as in a paused game, has no velocity.
	const bool bMoved = CurrentFrame.FrameCounter == View.Family->FrameCounter && !View.bCameraCut;
	const FMatrix& PreviousToWorld = bMoved ? PreviousFrame.ComponentToWorld : GetLocalToWorld();
	const AvatarCore::ViewRows Rows = AvatarCore::MakeViewRows(
		MakeFrameTransforms(GetLocalToWorld(), View.ViewMatrices),
		MakeFrameTransforms(PreviousToWorld, GetRendererModule().GetPreviousViewMatrices(View)));

	FAvatarSplatBatch Batch;
	const int32 LevelIndex = SelectLevel(View);
	FAvatarSplatBuffer& Splats = Resources->Levels[LevelIndex].Splats;
	Batch.BindPose = Splats.Register(GraphBuilder);
	Batch.Count = Splats.GetCount();
	Batch.NormalAxis = Resources->NormalAxis;
	Batch.Blendshapes = Resources->Blendshapes.Register(GraphBuilder);
	Batch.BlendshapeCount = LevelIndex == 0 ? uint32(CurrentFrame.BlendshapeWeights.Num()) : 0;
	// The shader reads no weight while the count is 0, so any buffer of that stride can be bound.
	Batch.BlendshapeWeights = Batch.BlendshapeCount == 0
		? Batch.Blendshapes
		: CreateStructuredBuffer(GraphBuilder, TEXT("AvatarSplats.BlendshapeWeights"), sizeof(float),
			  Batch.BlendshapeCount, CurrentFrame.BlendshapeWeights.GetData(), Batch.BlendshapeCount * sizeof(float));
	Batch.JointRows = Upload(CurrentFrame.JointRows);
	Batch.PreviousJointRows = bMoved ? Upload(PreviousFrame.JointRows) : Batch.JointRows;
	for (int32 Axis = 0; Axis < 4; ++Axis)
	{
		Batch.PoseToClip[Axis] = FromCore(Rows.PoseToClip[Axis]);
		Batch.PreviousPoseToClip[Axis] = FromCore(Rows.PreviousPoseToClip[Axis]);
	}
	for (int32 Axis = 0; Axis < 3; ++Axis)
	{
		Batch.WorldToPose[Axis] = FromCore(Rows.WorldToPose[Axis]);
	}
	Batch.PoseToDepth = FromCore(Rows.PoseToDepth);
	return Batch;
}

void FAvatarSplatProxy::DrawAll(FPostOpaqueRenderParameters& Parameters)
{
	// Uid is the address of the renderer's private view class, whose only base is FSceneView.
	const FSceneView& View = *static_cast<const FSceneView*>(Parameters.Uid);
	const FEngineShowFlags& ShowFlags = View.Family->EngineShowFlags;
	if (View.GetFeatureLevel() < ERHIFeatureLevel::SM5 || View.bStaticSceneOnly || !ShowFlags.SkeletalMeshes)
	{
		return;
	}
	const FScopeLock Lock(&GAvatarSplatProxiesLock);
	TArray<const FAvatarSplatProxy*> VisibleProxies = GAvatarSplatProxies.FilterByPredicate(
		[&View](const FAvatarSplatProxy* Proxy) { return Proxy->IsVisibleIn(View); });
	if (VisibleProxies.IsEmpty())
	{
		return;
	}
	if (Parameters.DepthTexture->Desc.NumSamples > 1)
	{
		UE_CALL_ONCE(
			[]
			{
				UE_LOG(LogAvatarSplats, Error,
					TEXT("Splats are not drawn with MSAA: choose another anti-aliasing method"));
			});
		return;
	}

	const FVector ViewOrigin = View.ViewMatrices.GetViewOrigin();
	VisibleProxies.Sort([&ViewOrigin](const FAvatarSplatProxy& A, const FAvatarSplatProxy& B)
		{
			return FVector::DistSquared(A.GetBounds().Origin, ViewOrigin) <
				FVector::DistSquared(B.GetBounds().Origin, ViewOrigin);
		});
	TArray<FAvatarSplatBatch> Batches;
	size_t SlotCount = 0;
	for (const FAvatarSplatProxy* Proxy : VisibleProxies)
	{
		SlotCount += Proxy->Resources->Levels[Proxy->SelectLevel(View)].Splats.GetCount();
		if (SlotCount > AvatarCore::MaxSplats)
		{
			UE_CALL_ONCE(
				[]
				{
					UE_LOG(LogAvatarSplats, Warning,
						TEXT("A view has over 16,000,000 splats: the farthest avatars are skipped"));
				});
			break;
		}
		Batches.Add(Proxy->MakeBatch(*Parameters.GraphBuilder, View));
	}

	FAvatarSplatView Target;
	Target.ShaderMap = GetGlobalShaderMap(View.GetFeatureLevel());
	Target.SceneColour = Parameters.ColorTexture;
	Target.SceneDepth = Parameters.DepthTexture;
	Target.SceneVelocity = Parameters.VelocityTexture;
	Target.Rect = Parameters.ViewportRect;
	Target.Uniforms = View.ViewUniformBuffer;
	Target.bLit = CVarSplatLighting.GetValueOnRenderThread() && ShowFlags.Lighting;
	const bool bUndo = !Target.bLit && CVarUndoToneCurve.GetValueOnRenderThread() && ShowFlags.PostProcessing &&
		ShowFlags.Tonemapper && ShowFlags.ToneCurve;
	Target.ToneCurveAmount = bUndo ? View.FinalPostProcessSettings.ToneCurveAmount : 0.f;
	AddAvatarSplatPasses(*Parameters.GraphBuilder, Target, Batches);
}
