// A stub of the few names that the package takes from Unity's shader library.
#define UNITY_REVERSED_Z 1
#define UNITY_NEAR_CLIP_VALUE 1.0

float4 _ProjectionParams;
float3 _WorldSpaceCameraPos;
static const float4x4 unity_ObjectToWorld = float4x4(1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1);
static const float4x4 UNITY_MATRIX_P = (float4x4)1;

float4 UnityObjectToClipPos(float3 Position) { return float4(Position, 1.0); }
float3 UnityObjectToWorldNormal(float3 Normal) { return Normal; }
