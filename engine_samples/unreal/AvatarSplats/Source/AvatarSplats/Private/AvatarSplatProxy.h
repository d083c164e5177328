// The render thread's side of an avatar.
#pragma once

#include "Core/AvatarReader.h"
#include "CoreMinimal.h"
#include "PrimitiveSceneProxy.h"
#include "RenderGraphResources.h"

class FPostOpaqueRenderParameters;
struct FAvatarSplatBatch;

DECLARE_LOG_CATEGORY_EXTERN(LogAvatarSplats, Log, All);

// A structured buffer, uploaded when it is first drawn. Without bytes it has one zero element, so it can be bound.
class FAvatarSplatBuffer
{
public:
	FAvatarSplatBuffer() = default;
	FAvatarSplatBuffer(const TArray<uint8>& InBytes, uint32 InStride);
	FRDGBufferRef Register(FRDGBuilder& GraphBuilder);
	uint32 GetCount() const { return Count; }

private:
	TArray<uint8> Bytes;
	uint32 Stride = 0, Count = 0;
	TRefCountPtr<FRDGPooledBuffer> Uploaded;
};

// What the components of one asset share.
struct FAvatarSplatResources
{
	struct FLevel
	{
		FAvatarSplatBuffer Splats;
		float ScreenHeight;
	};
	TArray<FLevel> Levels;
	FAvatarSplatBuffer Blendshapes; // of level 0
	uint32 NormalAxis = AvatarCore::ShortestAxis;
};

struct FAvatarSplatFrame
{
	std::vector<AvatarCore::Row> JointRows;
	TArray<float> BlendshapeWeights; // empty if all are 0
	FMatrix ComponentToWorld;
	uint64 FrameCounter;
};

// It has no mesh batches: DrawAll draws every avatar of a view together, so that they sort against each other.
class FAvatarSplatProxy final : public FPrimitiveSceneProxy
{
public:
	FAvatarSplatProxy(const UPrimitiveComponent* Component, TSharedPtr<FAvatarSplatResources> InResources,
		const FAvatarSplatFrame& First);

	static void DrawAll(FPostOpaqueRenderParameters& Parameters);
	void SetFrame(const FAvatarSplatFrame& Next);

	virtual void CreateRenderThreadResources(FRHICommandListBase& RHICmdList) override;
	virtual void DestroyRenderThreadResources() override;
	virtual SIZE_T GetTypeHash() const override;
	virtual uint32 GetMemoryFootprint() const override { return uint32(sizeof(*this) + GetAllocatedSize()); }

private:
	bool IsVisibleIn(const FSceneView& View) const;
	int32 SelectLevel(const FSceneView& View) const;
	FAvatarSplatBatch MakeBatch(FRDGBuilder& GraphBuilder, const FSceneView& View) const;

	TSharedPtr<FAvatarSplatResources> Resources;
	FAvatarSplatFrame CurrentFrame, PreviousFrame;
};
