// The mesh, for both pipelines. It takes the same light as the splats, so that switching between them does not show.
Shader "Avatar Toolkit/Body"
{
    Properties
    {
        _MainTex ("Texture", 2D) = "white" {}
        _Color ("Colour", Color) = (1, 1, 1, 1)
        _Cutoff ("Alpha cutoff", Range(0, 1)) = 0
        [NoScaleOffset] _NormalMap ("Normal map (RGB, +Y up)", 2D) = "bump" {}
        _NormalScale ("Normal scale", Float) = 1
        [NoScaleOffset] _RoughnessMap ("Roughness map (G)", 2D) = "white" {}
        _Roughness ("Roughness", Range(0, 1)) = 0.9
        [ToggleUI] _IsLit ("Lit", Float) = 1
    }

    HLSLINCLUDE
    #include "UnityCG.cginc"
    #include "Packages/org.avatar-toolkit.shaders/SplatLighting.ush"

    #define DIELECTRIC_REFLECTANCE 0.04
    #define MIN_ROUGHNESS 0.0525

    Texture2D _MainTex, _NormalMap, _RoughnessMap;
    SamplerState sampler_MainTex, sampler_NormalMap, sampler_RoughnessMap;
    float4 _MainTex_ST;
    float4 _Color;
    float _Cutoff, _NormalScale, _Roughness, _IsLit;

    struct Varyings
    {
        float2 Uv : TEXCOORD0;
        float3 Normal : TEXCOORD1;
        float3 WorldPosition : TEXCOORD2;
        float4 Position : SV_Position;
    };

    Varyings BodyVertex(float3 Position : POSITION, float3 Normal : NORMAL, float2 Uv : TEXCOORD0)
    {
        Varyings Result;
        Result.Uv = Uv;
        Result.WorldPosition = mul(unity_ObjectToWorld, float4(Position, 1.0)).xyz;
        Result.Normal = UnityObjectToWorldNormal(Normal);
        Result.Position = UnityObjectToClipPos(Position);
        return Result;
    }

    // No bias, as the body receives no shadows. A directional light's near plane clamps casters.
    Varyings ShadowVertex(float3 Position : POSITION, float3 Normal : NORMAL, float2 Uv : TEXCOORD0)
    {
        Varyings Result = BodyVertex(Position, Normal, Uv);
        float4 Clip = Result.Position;
    #if UNITY_REVERSED_Z
        float ClampedZ = min(Clip.z, UNITY_NEAR_CLIP_VALUE);
    #else
        float ClampedZ = max(Clip.z, UNITY_NEAR_CLIP_VALUE);
    #endif
        bool Orthographic = UNITY_MATRIX_P[3][3] == 1.0;
        Result.Position.z = Orthographic ? ClampedZ : Clip.z;
        return Result;
    }

    float3 SampleAndClip(float2 Uv)
    {
        float4 Texel = _MainTex.Sample(sampler_MainTex, Uv * _MainTex_ST.xy + _MainTex_ST.zw);
        clip(Texel.a - _Cutoff);
        return Texel.rgb;
    }

    float3 ProjectOntoTangentPlane(float3 Direction, float3 Normal)
    {
        float3 Tangent = Direction - dot(Direction, Normal) * Normal;
        return Tangent * rsqrt(max(dot(Tangent, Tangent), 1e-36));
    }

    // The file stores no tangents, so they come from screen-space derivatives, as in the toolkit's viewer.
    float3 ComputeMappedNormal(Varyings Input)
    {
        float3 Normal = normalize(Input.Normal);
        float3 PositionX = ddx(Input.WorldPosition), PositionY = ddy(Input.WorldPosition);
        float2 UvX = ddx(Input.Uv), UvY = ddy(Input.Uv);
        float Orientation = UvX.x * UvY.y < UvY.x * UvX.y ? -1.0 : 1.0;
        float3 AlongU = ProjectOntoTangentPlane(PositionX * UvY.y - PositionY * UvX.y, Normal);
        float3 AlongV = ProjectOntoTangentPlane(PositionY * UvX.x - PositionX * UvY.x, Normal);
        float3 Texel = 2.0 * _NormalMap.Sample(sampler_NormalMap, Input.Uv).rgb - 1.0;
        return normalize(Orientation * _NormalScale * (Texel.x * AlongU + Texel.y * AlongV) + Texel.z * Normal);
    }

    // glTF's dielectric lobe: GGX, height-correlated Smith and Schlick's Fresnel, with Karis's fit for ambient light.
    float3 ComputeSpecular(SplatLight Light, float3 Normal, float3 ToCamera, float Roughness)
    {
        float HalfLength = sqrt(max(2.0 + 2.0 * dot(ToCamera, Light.Direction), 1e-6));
        float NdotH = saturate(dot(Normal, Light.Direction + ToCamera) / HalfLength);
        float NdotL = saturate(dot(Normal, Light.Direction)), NdotV = max(dot(Normal, ToCamera), 1e-4);
        float AlphaSquared = pow(Roughness, 4.0);
        float Denominator = NdotH * NdotH * (AlphaSquared - 1.0) + 1.0;
        float Masking = NdotL * sqrt(lerp(NdotV * NdotV, 1.0, AlphaSquared));
        float Shadowing = NdotV * sqrt(lerp(NdotL * NdotL, 1.0, AlphaSquared));
        float Fresnel = lerp(pow(saturate(1.0 - 0.5 * HalfLength), 5.0), 1.0, DIELECTRIC_REFLECTANCE);
        float Direct = AlphaSquared * Fresnel * NdotL / (2.0 * Denominator * Denominator * (Masking + Shadowing));

        float Smoothness = 1.0 - Roughness;
        float Grazing =
            1.04 * (min(Smoothness * Smoothness, exp2(-9.28 * NdotV)) * Smoothness + 0.0425 - 0.0275 * Roughness);
        float Integral =
            DIELECTRIC_REFLECTANCE * (1.04 - 0.572 * Roughness - Grazing) + Grazing + 0.022 * Roughness - 0.04;
        return Direct * Light.Colour + Integral * SplatComputeAmbient(Light, Normal);
    }

    float4 ColourFragment(Varyings Input, bool IsFrontFace : SV_IsFrontFace) : SV_Target
    {
        float3 Normal = (IsFrontFace ? 1.0 : -1.0) * ComputeMappedNormal(Input);
        float Roughness = max(_Roughness * _RoughnessMap.Sample(sampler_RoughnessMap, Input.Uv).g, MIN_ROUGHNESS);
        float3 Albedo = _Color.rgb * SampleAndClip(Input.Uv);
    #ifdef UNITY_COLORSPACE_GAMMA
        Albedo = SplatLinearFromSrgb(Albedo);
    #endif
        SplatLight Light = SplatGetLight();
        float3 ToCamera = normalize(_WorldSpaceCameraPos - Input.WorldPosition);
        float3 Lit = Albedo * SplatComputeDiffuse(Light, Normal) + ComputeSpecular(Light, Normal, ToCamera, Roughness);
        float3 Colour = _IsLit > 0.5 ? Lit : Albedo;
    #ifdef UNITY_COLORSPACE_GAMMA
        Colour = SplatSrgbFromLinear(Colour);
    #endif
        return float4(Colour, 1.0);
    }

    float4 NormalFragment(Varyings Input) : SV_Target
    {
        SampleAndClip(Input.Uv);
        return float4(normalize(Input.Normal), 0.0);
    }

    float4 DepthOnlyFragment(Varyings Input) : SV_Target
    {
        SampleAndClip(Input.Uv);
        return 0.0;
    }
    ENDHLSL

    SubShader
    {
        Tags { "RenderType" = "Opaque" }
        Cull Off

        Pass
        {
            HLSLPROGRAM
            #pragma target 3.5
            #pragma vertex BodyVertex
            #pragma fragment ColourFragment
            ENDHLSL
        }
        Pass
        {
            Tags { "LightMode" = "ShadowCaster" }
            ColorMask 0
            HLSLPROGRAM
            #pragma vertex ShadowVertex
            #pragma fragment DepthOnlyFragment
            ENDHLSL
        }
        Pass
        {
            Tags { "LightMode" = "DepthOnly" }
            ColorMask 0
            HLSLPROGRAM
            #pragma vertex BodyVertex
            #pragma fragment DepthOnlyFragment
            ENDHLSL
        }
        Pass
        {
            Tags { "LightMode" = "DepthNormalsOnly" }
            HLSLPROGRAM
            #pragma vertex BodyVertex
            #pragma fragment NormalFragment
            ENDHLSL
        }
    }
}
