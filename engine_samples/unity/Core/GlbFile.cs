using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text;
using Newtonsoft.Json;
using Newtonsoft.Json.Linq;
using static AvatarToolkit.Core.AvatarFileException;

namespace AvatarToolkit.Core
{
    /// <summary>A glb's JSON, and its arrays. Every size is checked against the file before it is allocated.</summary>
    public sealed class GlbFile : IDisposable
    {
        const uint Magic = 0x46546C67, JsonChunk = 0x4E4F534A;
        const int HeaderBytes = 20, ChunkHeaderBytes = 8;
        const int SignedByte = 5120, UnsignedByte = 5121, SignedShort = 5122, UnsignedShort = 5123;
        const int UnsignedInt = 5125, Float = 5126;

        readonly BinaryReader reader;
        readonly long binaryStart;
        readonly Dictionary<int, byte[]> images = new();
        readonly Dictionary<Gltf.Meshopt, byte[]> decodedViews = new();

        public Gltf Document { get; }

        /// <summary>Reads only the JSON chunk, so identifying a large file is fast.</summary>
        public GlbFile(string path)
        {
            reader = new BinaryReader(File.OpenRead(path));
            try
            {
                Document = ReadDocument();
                binaryStart = reader.BaseStream.Position + ChunkHeaderBytes;
            }
            catch
            {
                Dispose();
                throw;
            }
        }

        public void Dispose() => reader.Dispose();

        public static T GetItem<T>(T[] items, int index) where T : class =>
            index >= 0 && index < items.Length && items[index] != null
                ? items[index]
                : throw InvalidFile($"it has no {typeof(T).Name} {index}");

        public static IEnumerable<T> Enumerate<T>(T[] items) where T : class =>
            items.Select((_, index) => GetItem(items, index));

        /// <summary>Converts a flat array to vectors, quaternions or matrices.</summary>
        public static T[] ConvertRows<T>(float[] values, int count, Func<float[], int, T> convertRow)
        {
            var rows = new T[count];
            for (int row = 0; row < count; row++)
                rows[row] = convertRow(values, row);
            return rows;
        }

        /// <summary>Validates an optional JSON vector, which must be as long as its default.</summary>
        public static float[] GetVectorOrDefault(float[] values, params float[] defaults) =>
            values == null ? defaults
            : values.Length == defaults.Length && values.All(float.IsFinite) ? values
            : throw InvalidFile($"a vector is [{string.Join(", ", values)}], expected {defaults.Length} finite values");

        public int GetCount(int accessor) => GetItem(Document.Accessors, accessor).Count;

        /// <summary>A mesh's extras, which glTF allows to be any JSON value.</summary>
        public static Gltf.MeshExtras GetExtras(Gltf.Mesh mesh)
        {
            try
            {
                return (mesh.Extras as JObject)?.ToObject<Gltf.MeshExtras>(CreateSerializer()) ?? new();
            }
            catch (JsonException error)
            {
                throw InvalidFile(error.Message.Split('\n').First().Trim());
            }
        }

        /// <summary>A texture's image file, or null for no texture. One image always gives the same array.</summary>
        public byte[] ReadImage(int? texture)
        {
            if (texture == null)
                return null;
            int index = GetItem(Document.Images, GetItem(Document.Textures, texture.Value).Source).BufferView;
            var view = GetValidatedView(index);
            return images.TryGetValue(index, out byte[] image)
                ? image
                : images[index] = ReadBytes(view, 0, view.ByteLength);
        }

        /// <summary>The stored rows of a morph target's sparse accessor of <paramref name="count"/> vectors.</summary>
        public (int[] Indices, float[] Values) ReadSparseVectors(int index, int count)
        {
            var accessor = GetItem(Document.Accessors, index);
            var sparse = accessor.Sparse;
            if (sparse?.Indices.ComponentType != UnsignedInt || accessor.BufferView >= 0
                || accessor.ComponentType != Float || accessor.Type != "VEC3")
                throw UnsupportedLayout($"morph target accessor {index} is not sparse float vectors");
            if (accessor.Count != count || sparse.Count < 1 || sparse.Count > count)
                throw InvalidFile($"accessor {index} stores {sparse.Count} of {accessor.Count} rows, expected {count}");
            T[] Read<T>(Gltf.SparseArray array, long rowBytes) where T : struct => MemoryMarshal.Cast<byte, T>(
                ReadBytes(GetValidatedView(array.BufferView), array.ByteOffset, rowBytes * sparse.Count).AsSpan())
                .ToArray();
            int[] indices = Read<int>(sparse.Indices, 4);
            float[] values = Read<float>(sparse.Values, 12);
            if (indices.Any(row => row < 0 || row >= count) || !values.All(float.IsFinite))
                throw InvalidFile($"accessor {index} has an index outside 0 to {count - 1}, or NaN or infinite values");
            return (indices, values);
        }

        /// <summary>An accessor of <paramref name="count"/> rows, flattened, with normalised integers scaled.</summary>
        public float[] ReadFloats(int accessor, int width, int count)
        {
            T[] Read<T>(int size) where T : struct =>
                MemoryMarshal.Cast<byte, T>(ReadAccessorBytes(accessor, width, count, size).AsSpan()).ToArray();
            var entry = GetItem(Document.Accessors, accessor);
            float[] values = (entry.ComponentType, entry.Normalized) switch
            {
                (Float, _) => Read<float>(4),
                (SignedByte, true) => Array.ConvertAll(Read<sbyte>(1), value => Math.Max(value / 127f, -1)),
                (UnsignedByte, true) => Array.ConvertAll(Read<byte>(1), value => value / 255f),
                (SignedShort, true) => Array.ConvertAll(Read<short>(2), value => Math.Max(value / 32767f, -1)),
                (UnsignedShort, true) => Array.ConvertAll(Read<ushort>(2), value => value / 65535f),
                _ => throw UnsupportedLayout($"accessor {accessor} has the component type {entry.ComponentType}"),
            };
            foreach (float value in values)
                if (!float.IsFinite(value))
                    throw InvalidFile($"accessor {accessor} has NaN or infinite values");
            return values;
        }

        /// <summary>An accessor of indices, each below <paramref name="limit"/>.</summary>
        public int[] ReadIndices(int accessor, int width, int count, int limit)
        {
            int size = GetItem(Document.Accessors, accessor).ComponentType switch
            {
                UnsignedByte => 1,
                UnsignedShort => 2,
                UnsignedInt => 4,
                _ => throw InvalidFile($"the indices in accessor {accessor} are not unsigned integers"),
            };
            byte[] bytes = ReadAccessorBytes(accessor, width, count, size);
            var indices = new int[bytes.Length / size];
            for (int i = 0; i < indices.Length; i++)
            {
                uint index = size switch
                {
                    1 => bytes[i],
                    2 => BitConverter.ToUInt16(bytes, 2 * i),
                    _ => BitConverter.ToUInt32(bytes, 4 * i),
                };
                indices[i] = index < limit
                    ? (int)index
                    : throw InvalidFile($"accessor {accessor} has the index {index}, expected less than {limit}");
            }
            return indices;
        }

        // Unlike JsonConvert, Create ignores any default settings that the project has installed.
        static JsonSerializer CreateSerializer() =>
            JsonSerializer.Create(new JsonSerializerSettings { NullValueHandling = NullValueHandling.Ignore });

        Gltf ReadDocument()
        {
            long fileBytes = reader.BaseStream.Length;
            if (fileBytes < HeaderBytes || reader.ReadUInt32() != Magic || reader.ReadUInt32() != 2)
                throw new AvatarFileException("it is not a glTF 2 binary file");
            long declaredBytes = reader.ReadUInt32();
            int jsonBytes = reader.ReadInt32();
            if (declaredBytes > fileBytes || jsonBytes < 0 || jsonBytes > fileBytes - HeaderBytes)
                throw InvalidFile($"it is truncated at {fileBytes} bytes");
            if (reader.ReadUInt32() != JsonChunk)
                throw InvalidFile("its first chunk is not JSON");
            try
            {
                var text = new StringReader(Encoding.UTF8.GetString(reader.ReadBytes(jsonBytes)));
                return CreateSerializer().Deserialize<Gltf>(new JsonTextReader(text))
                    ?? throw InvalidFile("its JSON is empty");
            }
            catch (JsonException error)
            {
                throw InvalidFile(error.Message.Split('\n').First().Trim());
            }
        }

        byte[] ReadAccessorBytes(int index, int width, int count, int componentBytes)
        {
            var accessor = GetItem(Document.Accessors, index);
            string type = width switch { 1 => "SCALAR", 16 => "MAT4", _ => $"VEC{width}" };
            if (accessor.Type != type || accessor.Count != count || count < 1)
                throw InvalidFile(
                    $"accessor {index} is {accessor.Count} of {accessor.Type}, expected {count} of {type}");
            var view = GetValidatedView(accessor.BufferView);
            if (accessor.Sparse != null)
                throw UnsupportedLayout($"accessor {index} is sparse");
            int rowBytes = width * componentBytes, stride = Math.Max(view.ByteStride, rowBytes);
            byte[] bytes = ReadBytes(view, accessor.ByteOffset, (count - 1L) * stride + rowBytes);
            for (int row = 1; row < count && stride > rowBytes; row++)
                Array.Copy(bytes, row * stride, bytes, row * rowBytes, rowBytes);
            Array.Resize(ref bytes, count * rowBytes);
            return bytes;
        }

        Gltf.BufferView GetValidatedView(int index)
        {
            var view = GetItem(Document.BufferViews, index);
            var stored = view.Extensions.EXT_meshopt_compression ?? view;
            long end = binaryStart + stored.ByteOffset + stored.ByteLength;
            if (stored.Buffer != 0 || stored.ByteOffset < 0 || stored.ByteLength < 0 || end > reader.BaseStream.Length)
                throw InvalidFile($"buffer view {index} lies outside the file");
            return view;
        }

        byte[] ReadBytes(Gltf.BufferView view, int offset, long length)
        {
            var encoding = view.Extensions.EXT_meshopt_compression;
            if (encoding != null && !decodedViews.ContainsKey(encoding))
                decodedViews[encoding] =
                    MeshoptDecoder.Decode(ReadStoredBytes(encoding, 0, encoding.ByteLength), encoding);
            if (offset < 0 || offset + length > (encoding == null ? view.ByteLength : decodedViews[encoding].Length))
                throw InvalidFile("an accessor lies outside its buffer view");
            return encoding == null
                ? ReadStoredBytes(view, offset, (int)length)
                : decodedViews[encoding].AsSpan(offset, (int)length).ToArray();
        }

        byte[] ReadStoredBytes(Gltf.BufferView view, int offset, int length)
        {
            reader.BaseStream.Position = binaryStart + view.ByteOffset + offset;
            return reader.ReadBytes(length);
        }
    }
}
