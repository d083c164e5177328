#pragma once

#include "CoreMinimal.h"
#include "DataDrivenShaderPlatformInfo.h"
#include "GlobalShader.h"
#include "RenderGraphResources.h"
#include "SceneView.h"
#include "ShaderParameterStruct.h"

BEGIN_SHADER_PARAMETER_STRUCT(FSplatProjectParameters, )
	SHADER_PARAMETER_STRUCT_REF(FViewUniformShaderParameters, View)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<SkinnedSplat>, SplatBindPose)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<float4>, SplatJointRows)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<float4>, SplatPreviousJointRows)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<uint>, SplatBlendshapes)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<float>, SplatBlendshapeWeights)
	SHADER_PARAMETER_RDG_BUFFER_UAV(RWStructuredBuffer<SplatEllipse>, SplatEllipsesOut)
	SHADER_PARAMETER_RDG_BUFFER_UAV(RWStructuredBuffer<uint2>, SplatOrderOut)
	SHADER_PARAMETER_ARRAY(FVector4f, SplatPoseToClip, [4])
	SHADER_PARAMETER_ARRAY(FVector4f, SplatPreviousPoseToClip, [4])
	SHADER_PARAMETER_ARRAY(FVector4f, SplatWorldToPose, [3])
	SHADER_PARAMETER(FVector4f, SplatPoseToDepth)
	SHADER_PARAMETER(FVector4f, SplatViewportSize)
	SHADER_PARAMETER(uint32, SplatCount)
	SHADER_PARAMETER(uint32, SplatFirstSlot)
	SHADER_PARAMETER(uint32, SplatBlendshapeCount)
	SHADER_PARAMETER(uint32, SplatNormalAxis)
	SHADER_PARAMETER(uint32, SplatIsLit)
END_SHADER_PARAMETER_STRUCT()

BEGIN_SHADER_PARAMETER_STRUCT(FSplatSortParameters, )
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<uint2>, SplatOrder)
	SHADER_PARAMETER_RDG_BUFFER_UAV(RWStructuredBuffer<uint2>, SplatOrderOut)
	SHADER_PARAMETER_RDG_BUFFER_UAV(RWStructuredBuffer<uint>, SplatDigitCounts)
	SHADER_PARAMETER(uint32, SplatSlotCount)
	SHADER_PARAMETER(uint32, SplatSortShift)
END_SHADER_PARAMETER_STRUCT()

BEGIN_SHADER_PARAMETER_STRUCT(FSplatDrawParameters, )
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<SplatEllipse>, SplatEllipses)
	SHADER_PARAMETER_RDG_BUFFER_SRV(StructuredBuffer<uint2>, SplatOrder)
	SHADER_PARAMETER(uint32, SplatSlotCount)
	RENDER_TARGET_BINDING_SLOTS()
END_SHADER_PARAMETER_STRUCT()

BEGIN_SHADER_PARAMETER_STRUCT(FSplatCompositeParameters, )
	SHADER_PARAMETER_RDG_TEXTURE(Texture2D<float4>, SplatColourTexture)
	SHADER_PARAMETER_RDG_TEXTURE(Texture2D<float4>, SplatSurfaceTexture)
	SHADER_PARAMETER(float, SplatToneCurveAmount)
	RENDER_TARGET_BINDING_SLOTS()
END_SHADER_PARAMETER_STRUCT()

// Global shaders are cooked into every build, whether or not an asset refers to them.
#define DECLARE_SPLAT_SHADER(Name, ParameterStruct) \
	class Name : public FGlobalShader \
	{ \
	public: \
		DECLARE_GLOBAL_SHADER(Name); \
		using FParameters = ParameterStruct; \
		SHADER_USE_PARAMETER_STRUCT(Name, FGlobalShader); \
		static bool ShouldCompilePermutation(const FGlobalShaderPermutationParameters& Parameters) \
		{ \
			return IsFeatureLevelSupported(Parameters.Platform, ERHIFeatureLevel::SM5); \
		} \
	}

DECLARE_SPLAT_SHADER(FSplatProjectCS, FSplatProjectParameters);
DECLARE_SPLAT_SHADER(FSplatCountCS, FSplatSortParameters);
DECLARE_SPLAT_SHADER(FSplatScanCS, FSplatSortParameters);
DECLARE_SPLAT_SHADER(FSplatScatterCS, FSplatSortParameters);
DECLARE_SPLAT_SHADER(FSplatDrawVS, FSplatDrawParameters);
DECLARE_SPLAT_SHADER(FSplatDrawPS, FSplatDrawParameters);
DECLARE_SPLAT_SHADER(FSplatFullScreenVS, FSplatCompositeParameters);
DECLARE_SPLAT_SHADER(FSplatColourPS, FSplatCompositeParameters);
DECLARE_SPLAT_SHADER(FSplatSurfacePS, FSplatCompositeParameters);
