// The render graph passes that skin, sort, draw and composite a view's avatars.
#pragma once

#include "CoreMinimal.h"
#include "RenderGraphFwd.h"
#include "SceneView.h"

class FGlobalShaderMap;

// The members are the shader parameters of the same names.
struct FAvatarSplatBatch
{
	FRDGBufferRef BindPose = nullptr;
	FRDGBufferRef JointRows = nullptr;
	FRDGBufferRef PreviousJointRows = nullptr;
	FRDGBufferRef Blendshapes = nullptr;
	FRDGBufferRef BlendshapeWeights = nullptr;
	uint32 Count = 0;
	uint32 BlendshapeCount = 0;
	uint32 NormalAxis = 0;
	FVector4f WorldToPose[3];
	FVector4f PoseToClip[4];
	FVector4f PreviousPoseToClip[4];
	FVector4f PoseToDepth;
};

struct FAvatarSplatView
{
	const FGlobalShaderMap* ShaderMap = nullptr;
	FRDGTextureRef SceneColour = nullptr;
	FRDGTextureRef SceneDepth = nullptr;
	FRDGTextureRef SceneVelocity = nullptr;
	TUniformBufferRef<FViewUniformShaderParameters> Uniforms;
	FIntRect Rect;
	bool bLit = true;
	float ToneCurveAmount = 0;
};

// The batches hold 1 to 16,000,000 splats in all.
AVATARSPLATSSHADERS_API void AddAvatarSplatPasses(
	FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, TConstArrayView<FAvatarSplatBatch> Batches);
