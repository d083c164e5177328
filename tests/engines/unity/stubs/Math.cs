// Stubs, written for these tests from Unity's scripting reference, for the few members that the package calls.
using System;
using N = System.Numerics;

namespace UnityEngine
{
    public record struct Vector2(float x, float y);

    public record struct Vector3(float x, float y, float z)
    {
        public static Vector3 zero => default;
        public static Vector3 one => new(1, 1, 1);
        public static Vector3 up => new(0, 1, 0);
        public static Vector3 down => -up;
        public static float Distance(Vector3 a, Vector3 b) => N.Vector3.Distance(a, b);
        public static Vector3 operator -(Vector3 v) => v * -1;
        public float this[int axis] => ((N.Vector3)this)[axis];
        public static Vector3 operator *(Vector3 v, float factor) => (N.Vector3)v * factor;
        public static implicit operator N.Vector3(Vector3 v) => new(v.x, v.y, v.z);
        public static implicit operator Vector3(N.Vector3 v) => new(v.X, v.Y, v.Z);
    }

    public record struct Vector4(float x, float y, float z, float w)
    {
        public static implicit operator Vector4(Vector3 v) => new(v.x, v.y, v.z, 0);
        public static Vector4 operator -(Vector4 v) => new(-v.x, -v.y, -v.z, -v.w);
    }

    public record struct Quaternion(float x, float y, float z, float w)
    {
        internal N.Quaternion Value => new(x, y, z, w);
        public float this[int axis] => Value[axis];
        public static float Dot(Quaternion a, Quaternion b) => N.Quaternion.Dot(a.Value, b.Value);
    }

    public struct Matrix4x4
    {
        // Acts on row vectors, so its rows are Unity's columns.
        internal N.Matrix4x4 Transposed;

        public Matrix4x4(Vector4 a, Vector4 b, Vector4 c, Vector4 d) =>
            Transposed = new(a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w, c.x, c.y, c.z, c.w, d.x, d.y, d.z, d.w);

        public float m11 => Transposed.M22;
        public static Matrix4x4 identity => new() { Transposed = N.Matrix4x4.Identity };
        public static Matrix4x4 operator *(Matrix4x4 a, Matrix4x4 b) => new() { Transposed = b.Transposed * a.Transposed };
        public Vector4 GetRow(int row) => new(Transposed[0, row], Transposed[1, row], Transposed[2, row], Transposed[3, row]);
    }

    public struct Bounds(Vector3 centre, Vector3 size)
    {
        public Vector3 min = (N.Vector3)centre - size * 0.5f, max = (N.Vector3)centre + size * 0.5f;
        public void Encapsulate(Bounds other) => (min, max) = (N.Vector3.Min(min, other.min), N.Vector3.Max(max, other.max));
    }

    public static class Mathf
    {
        public static float Abs(float value) => MathF.Abs(value);
        public static float Max(float a, float b) => MathF.Max(a, b);
        public static Color CorrelatedColorTemperatureToRGB(float kelvin) => Color.white;
        public static float Round(float value) => MathF.Round(value);
        public static int NextPowerOfTwo(int value) => (int)N.BitOperations.RoundUpToPowerOf2((uint)value);
    }

    public record struct Color(float r, float g, float b)
    {
        public static Color clear => default;
        public static Color white => new(1, 1, 1);
        public Color gamma => this;
        public Color linear => new(Decode(r), Decode(g), Decode(b));
        public static Color operator *(Color a, Color b) => new(a.r * b.r, a.g * b.g, a.b * b.b);
        public static Color operator *(Color a, float factor) => a * new Color(factor, factor, factor);
        public static implicit operator Vector4(Color c) => new(c.r, c.g, c.b, 1);
        static float Decode(float value) => value < 0.04045f ? value / 12.92f : MathF.Pow((value + 0.055f) / 1.055f, 2.4f);
    }

    public struct Plane { }
    public struct Pose { }
}
