// No keywords and no pipeline tag: there are no variants to strip, and both pipelines draw it.
Shader "Hidden/Avatar Toolkit/Splats"
{
    HLSLINCLUDE
    #include "UnityCG.cginc"
    #include "Packages/org.avatar-toolkit.shaders/SplatDraw.ush"
    #include "Packages/org.avatar-toolkit.shaders/SplatComposite.ush"

    Texture2D<float4> SplatSceneDepth;
    Texture2D<float4> SplatColourTarget;
    Texture2D<float4> SplatSurfaceTarget;
    float4 SplatViewportSize;

    // Reading the depth texture, rather than binding the depth buffer, leaves the camera free to use MSAA.
    SplatTargets DepthTestedSplatFragment(SplatVaryings Varyings)
    {
        float SceneDepth = SplatSceneDepth.Load(int3(Varyings.Position.xy, 0)).r;
    #if UNITY_REVERSED_Z
        clip(Varyings.Position.z - SceneDepth);
    #else
        clip(SceneDepth - Varyings.Position.z);
    #endif
        return SplatPixel(Varyings);
    }

    struct ScreenVaryings
    {
        float2 Uv : TEXCOORD0;
        float4 Position : SV_Position;
    };

    struct ColourAndDepth
    {
        float4 Colour : SV_Target;
        float Depth : SV_Depth;
    };

    ScreenVaryings FullScreenVertex(uint Vertex : SV_VertexID)
    {
        float2 Ndc = float2(Vertex == 1u ? 3.0 : -1.0, Vertex == 2u ? 3.0 : -1.0);
        ScreenVaryings Varyings;
        // The sign says whether the camera's target is flipped vertically, which the back buffer never is.
        Varyings.Uv = 0.5 + 0.5 * Ndc * float2(1.0, _ProjectionParams.x);
        Varyings.Position = float4(Ndc, 0.5, 1.0);
        return Varyings;
    }

    int3 GetOffscreenTexel(ScreenVaryings Varyings)
    {
        return int3(Varyings.Uv * SplatViewportSize.xy, 0);
    }

    ColourAndDepth CompositeFragment(ScreenVaryings Varyings)
    {
        float4 Colour = SplatColourTarget.Load(GetOffscreenTexel(Varyings));
        clip(Colour.a - 0.5 * SPLAT_MIN_ALPHA);
        ColourAndDepth Result;
    #ifdef UNITY_COLORSPACE_GAMMA
        Result.Colour = Colour.a * float4(SplatStraightSrgb(Colour), 1.0);
    #else
        Result.Colour = Colour.a * float4(SplatStraightLinear(Colour), 1.0);
    #endif
        // Tested again for each MSAA sample, and for objects that the depth texture lacks.
        Result.Depth = SplatDeviceDepth(SplatSurfaceTarget.Load(GetOffscreenTexel(Varyings)));
        return Result;
    }

    // As a colour too, because URP's depth texture is a colour texture when it is a copy.
    ColourAndDepth LoadOpaqueDepth(int3 Texel)
    {
        float4 Surface = SplatSurfaceTarget.Load(Texel);
        clip(Surface.a - SPLAT_SOLID_ALPHA);
        ColourAndDepth Result;
        Result.Depth = SplatDeviceDepth(Surface);
        Result.Colour = float4(Result.Depth, 0.0, 0.0, 0.0);
        return Result;
    }

    ColourAndDepth DepthBufferFragment(ScreenVaryings Varyings)
    {
        return LoadOpaqueDepth(GetOffscreenTexel(Varyings));
    }

    ColourAndDepth DepthTextureFragment(ScreenVaryings Varyings)
    {
        return LoadOpaqueDepth(int3(Varyings.Position.xy, 0));
    }
    ENDHLSL

    SubShader
    {
        Cull Off

        Pass
        {
            Name "Splats"
            Blend One OneMinusSrcAlpha
            ZTest Always
            ZWrite Off
            HLSLPROGRAM
            #pragma target 4.5
            #pragma vertex SplatVertex
            #pragma fragment DepthTestedSplatFragment
            ENDHLSL
        }
        Pass
        {
            Name "Colour"
            Blend One OneMinusSrcAlpha
            ZTest LEqual
            ZWrite Off
            HLSLPROGRAM
            #pragma target 4.5
            #pragma vertex FullScreenVertex
            #pragma fragment CompositeFragment
            ENDHLSL
        }
        Pass
        {
            Name "DepthBuffer"
            ColorMask 0
            ZTest LEqual
            ZWrite On
            HLSLPROGRAM
            #pragma target 4.5
            #pragma vertex FullScreenVertex
            #pragma fragment DepthBufferFragment
            ENDHLSL
        }
        Pass
        {
            Name "DepthTexture"
            ZTest Always
            ZWrite On
            HLSLPROGRAM
            #pragma target 4.5
            #pragma vertex FullScreenVertex
            #pragma fragment DepthTextureFragment
            ENDHLSL
        }
    }
}
