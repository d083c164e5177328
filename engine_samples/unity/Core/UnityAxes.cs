using System.Numerics;

namespace AvatarToolkit.Core
{
    /// <summary>
    /// glTF to Unity by negating x, as glTFast does: the avatar still faces +Z, and its left hand is on -X.
    /// Each conversion takes a flat glTF array and a row index.
    /// </summary>
    public static class UnityAxes
    {
        public static Vector3 ConvertPosition(float[] xyz, int row) =>
            new(-xyz[3 * row], xyz[3 * row + 1], xyz[3 * row + 2]);

        public static Quaternion ConvertRotation(float[] xyzw, int row)
        {
            var rotation = new Quaternion(xyzw[4 * row], -xyzw[4 * row + 1], -xyzw[4 * row + 2], xyzw[4 * row + 3]);
            return rotation.LengthSquared() > 1e-12f
                ? Quaternion.Normalize(rotation)
                : throw AvatarFileException.InvalidFile("a rotation quaternion is zero");
        }

        /// <summary>Unity's v runs upwards.</summary>
        public static Vector2 ConvertUv(float[] uv, int row) => new(uv[2 * row], 1 - uv[2 * row + 1]);

        /// <summary>glTF's columns become rows, because System.Numerics transforms row vectors.</summary>
        public static Matrix4x4 ConvertMatrix(float[] columns, int row)
        {
            float M(int index) => columns[16 * row + index];
            return new Matrix4x4(
                M(0), -M(1), -M(2), -M(3),
                -M(4), M(5), M(6), M(7),
                -M(8), M(9), M(10), M(11),
                -M(12), M(13), M(14), M(15));
        }

        /// <summary>Mirroring reverses the winding order, which this restores in place.</summary>
        public static int[] ReverseWinding(int[] indices)
        {
            for (int first = 0; first < indices.Length; first += 3)
                (indices[first + 1], indices[first + 2]) = (indices[first + 2], indices[first + 1]);
            return indices;
        }
    }
}
