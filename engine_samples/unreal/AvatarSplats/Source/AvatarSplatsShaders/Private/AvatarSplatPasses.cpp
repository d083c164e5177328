#include "AvatarSplatPasses.h"

#include "AvatarSplatShaders.h"
#include "CommonRenderResources.h"
#include "PipelineStateCache.h"
#include "RHIStaticStates.h"
#include "RenderGraphBuilder.h"
#include "RenderGraphUtils.h"

namespace
{
// From Shaders/Core/README.md, which also gives the order of the passes.
constexpr int32 SplatGroupSize = 256, SplatTileSize = 1024, SplatDigits = 256, SplatEllipseStride = 48,
				SplatOrderStride = 8;

FRDGBufferRef CreateScratch(FRDGBuilder& GraphBuilder, int32 Stride, int32 Length, const TCHAR* Name)
{
	return GraphBuilder.CreateBuffer(FRDGBufferDesc::CreateStructuredDesc(Stride, Length), Name);
}

FRDGTextureRef CreateOffscreenTarget(
	FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, EPixelFormat Format, const TCHAR* Name)
{
	const FRDGTextureDesc Description = FRDGTextureDesc::Create2D(View.SceneDepth->Desc.Extent, Format,
		FClearValueBinding::Transparent, TexCreate_RenderTargetable | TexCreate_ShaderResource);
	return GraphBuilder.CreateTexture(Description, Name);
}

template <typename TShader>
void AddDispatch(FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, const TCHAR* Name,
	const typename TShader::FParameters& Values, int32 GroupCount)
{
	// A copy for each pass, because the graph strips from it what the shader does not use.
	typename TShader::FParameters* Parameters = GraphBuilder.AllocParameters<typename TShader::FParameters>();
	*Parameters = Values;
	const TShaderMapRef<TShader> Shader(View.ShaderMap);
	FComputeShaderUtils::AddPass(
		GraphBuilder, RDG_EVENT_NAME("%s", Name), Shader, Parameters, FIntVector(GroupCount, 1, 1));
}

template <typename TVertexShader, typename TPixelShader>
void AddTriangles(FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, const TCHAR* Name,
	typename TPixelShader::FParameters* Parameters, FRHIBlendState* Blend, FRHIDepthStencilState* Depth,
	int32 TriangleCount)
{
	const TShaderMapRef<TVertexShader> VertexShader(View.ShaderMap);
	const TShaderMapRef<TPixelShader> PixelShader(View.ShaderMap);
	GraphBuilder.AddPass(RDG_EVENT_NAME("%s", Name), Parameters, ERDGPassFlags::Raster,
		[VertexShader, PixelShader, Parameters, Blend, Depth, TriangleCount, Rect = View.Rect](
			FRDGAsyncTask, FRHICommandList& RHICmdList)
		{
			FGraphicsPipelineStateInitializer Pipeline;
			RHICmdList.ApplyCachedRenderTargets(Pipeline);
			Pipeline.BlendState = Blend;
			Pipeline.DepthStencilState = Depth;
			Pipeline.RasterizerState = TStaticRasterizerState<FM_Solid, CM_None>::GetRHI();
			Pipeline.PrimitiveType = PT_TriangleList;
			Pipeline.BoundShaderState.VertexDeclarationRHI = GEmptyVertexDeclaration.VertexDeclarationRHI;
			Pipeline.BoundShaderState.VertexShaderRHI = VertexShader.GetVertexShader();
			Pipeline.BoundShaderState.PixelShaderRHI = PixelShader.GetPixelShader();
			SetGraphicsPipelineState(RHICmdList, Pipeline, 0);
			SetShaderParameters(RHICmdList, VertexShader, VertexShader.GetVertexShader(), *Parameters);
			SetShaderParameters(RHICmdList, PixelShader, PixelShader.GetPixelShader(), *Parameters);
			RHICmdList.SetViewport(
				float(Rect.Min.X), float(Rect.Min.Y), 0.f, float(Rect.Max.X), float(Rect.Max.Y), 1.f);
			RHICmdList.DrawPrimitive(0, TriangleCount, 1);
		});
}

void AddProjection(FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, TConstArrayView<FAvatarSplatBatch> Batches,
	FRDGBufferRef Ellipses, FRDGBufferRef Order)
{
	FSplatProjectParameters Values;
	// Each avatar writes its own slots, so their dispatches may overlap.
	Values.SplatEllipsesOut = GraphBuilder.CreateUAV(Ellipses, ERDGUnorderedAccessViewFlags::SkipBarrier);
	Values.SplatOrderOut = GraphBuilder.CreateUAV(Order, ERDGUnorderedAccessViewFlags::SkipBarrier);
	Values.SplatViewportSize = FVector4f(float(View.Rect.Width()), float(View.Rect.Height()), 0.f, 0.f);
	Values.View = View.Uniforms;
	Values.SplatIsLit = View.bLit ? 1 : 0;
	Values.SplatFirstSlot = 0;
	for (const FAvatarSplatBatch& Batch : Batches)
	{
		Values.SplatBindPose = GraphBuilder.CreateSRV(Batch.BindPose);
		Values.SplatJointRows = GraphBuilder.CreateSRV(Batch.JointRows);
		Values.SplatPreviousJointRows = GraphBuilder.CreateSRV(Batch.PreviousJointRows);
		for (int32 Axis = 0; Axis < 4; ++Axis)
		{
			Values.SplatPoseToClip[Axis] = Batch.PoseToClip[Axis];
			Values.SplatPreviousPoseToClip[Axis] = Batch.PreviousPoseToClip[Axis];
		}
		for (int32 Axis = 0; Axis < 3; ++Axis)
		{
			Values.SplatWorldToPose[Axis] = Batch.WorldToPose[Axis];
		}
		Values.SplatBlendshapes = GraphBuilder.CreateSRV(Batch.Blendshapes);
		Values.SplatBlendshapeWeights = GraphBuilder.CreateSRV(Batch.BlendshapeWeights);
		Values.SplatBlendshapeCount = Batch.BlendshapeCount;
		Values.SplatNormalAxis = Batch.NormalAxis;
		Values.SplatPoseToDepth = Batch.PoseToDepth;
		Values.SplatCount = Batch.Count;
		AddDispatch<FSplatProjectCS>(
			GraphBuilder, View, TEXT("Project"), Values, FMath::DivideAndRoundUp<int32>(Batch.Count, SplatGroupSize));
		Values.SplatFirstSlot += Batch.Count;
	}
}

// The four passes end in the buffer that they started from.
void AddSort(FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, FRDGBufferRef Order, int32 SlotCount)
{
	const int32 TileCount = FMath::DivideAndRoundUp(SlotCount, SplatTileSize);
	FRDGBufferRef ScratchOrder =
		CreateScratch(GraphBuilder, SplatOrderStride, SlotCount, TEXT("AvatarSplats.ScratchOrder"));
	FSplatSortParameters Values;
	Values.SplatDigitCounts = GraphBuilder.CreateUAV(
		CreateScratch(GraphBuilder, 4, SplatDigits * (TileCount + 1), TEXT("AvatarSplats.DigitCounts")));
	Values.SplatSlotCount = SlotCount;
	for (uint32 Shift = 0; Shift < 32; Shift += 8)
	{
		Values.SplatSortShift = Shift;
		Values.SplatOrder = GraphBuilder.CreateSRV(Order);
		Values.SplatOrderOut = GraphBuilder.CreateUAV(ScratchOrder);
		AddDispatch<FSplatCountCS>(GraphBuilder, View, TEXT("CountDigits"), Values, TileCount);
		AddDispatch<FSplatScanCS>(GraphBuilder, View, TEXT("ScanDigits"), Values, SplatDigits);
		AddDispatch<FSplatScatterCS>(GraphBuilder, View, TEXT("ScatterDigits"), Values, TileCount);
		Swap(Order, ScratchOrder);
	}
}

void AddComposite(
	FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, FRDGTextureRef Colour, FRDGTextureRef Surface)
{
	FSplatCompositeParameters* ToColour = GraphBuilder.AllocParameters<FSplatCompositeParameters>();
	ToColour->SplatColourTexture = Colour;
	ToColour->SplatToneCurveAmount = View.ToneCurveAmount;
	ToColour->RenderTargets[0] = FRenderTargetBinding(View.SceneColour, ERenderTargetLoadAction::ELoad);
	// The scene's alpha is how much of the background shows through.
	AddTriangles<FSplatFullScreenVS, FSplatColourPS>(GraphBuilder, View, TEXT("CompositeColour"), ToColour,
		TStaticBlendState<CW_RGBA, BO_Add, BF_One, BF_InverseSourceAlpha, BO_Add, BF_Zero,
			BF_InverseSourceAlpha>::GetRHI(),
		TStaticDepthStencilState<false, CF_Always>::GetRHI(), 1);

	FSplatCompositeParameters* ToSurface = GraphBuilder.AllocParameters<FSplatCompositeParameters>();
	ToSurface->SplatSurfaceTexture = Surface;
	ToSurface->RenderTargets[0] = FRenderTargetBinding(View.SceneVelocity,
		HasBeenProduced(View.SceneVelocity) ? ERenderTargetLoadAction::ELoad : ERenderTargetLoadAction::EClear);
	ToSurface->RenderTargets.DepthStencil = FDepthStencilBinding(
		View.SceneDepth, ERenderTargetLoadAction::ELoad, FExclusiveDepthStencil::DepthWrite_StencilNop);
	AddTriangles<FSplatFullScreenVS, FSplatSurfacePS>(GraphBuilder, View, TEXT("CompositeSurface"), ToSurface,
		TStaticBlendState<>::GetRHI(), TStaticDepthStencilState<true, CF_DepthNearOrEqual>::GetRHI(), 1);
}
}

void AddAvatarSplatPasses(
	FRDGBuilder& GraphBuilder, const FAvatarSplatView& View, TConstArrayView<FAvatarSplatBatch> Batches)
{
	RDG_EVENT_SCOPE(GraphBuilder, "AvatarSplats");
	int32 SlotCount = 0;
	for (const FAvatarSplatBatch& Batch : Batches)
	{
		SlotCount += Batch.Count;
	}
	const FRDGBufferRef Ellipses =
		CreateScratch(GraphBuilder, SplatEllipseStride, SlotCount, TEXT("AvatarSplats.Ellipses"));
	const FRDGBufferRef Order = CreateScratch(GraphBuilder, SplatOrderStride, SlotCount, TEXT("AvatarSplats.Order"));
	AddProjection(GraphBuilder, View, Batches, Ellipses, Order);
	AddSort(GraphBuilder, View, Order, SlotCount);

	const FRDGTextureRef Colour = CreateOffscreenTarget(GraphBuilder, View, PF_FloatRGBA, TEXT("AvatarSplats.Colour"));
	const FRDGTextureRef Surface =
		CreateOffscreenTarget(GraphBuilder, View, PF_A32B32G32R32F, TEXT("AvatarSplats.Surface"));
	FSplatDrawParameters* Draw = GraphBuilder.AllocParameters<FSplatDrawParameters>();
	Draw->SplatEllipses = GraphBuilder.CreateSRV(Ellipses);
	Draw->SplatOrder = GraphBuilder.CreateSRV(Order);
	Draw->SplatSlotCount = SlotCount;
	Draw->RenderTargets[0] = FRenderTargetBinding(Colour, ERenderTargetLoadAction::EClear);
	Draw->RenderTargets[1] = FRenderTargetBinding(Surface, ERenderTargetLoadAction::EClear);
	Draw->RenderTargets.DepthStencil = FDepthStencilBinding(
		View.SceneDepth, ERenderTargetLoadAction::ELoad, FExclusiveDepthStencil::DepthRead_StencilNop);
	AddTriangles<FSplatDrawVS, FSplatDrawPS>(GraphBuilder, View, TEXT("Draw"), Draw,
		TStaticBlendState<CW_RGBA, BO_Add, BF_One, BF_InverseSourceAlpha, BO_Add, BF_One, BF_InverseSourceAlpha,
			CW_RGBA, BO_Add, BF_One, BF_InverseSourceAlpha, BO_Add, BF_One, BF_InverseSourceAlpha>::GetRHI(),
		TStaticDepthStencilState<false, CF_DepthNearOrEqual>::GetRHI(), 2 * SlotCount);

	AddComposite(GraphBuilder, View, Colour, Surface);
}
