using System;
using System.Runtime.InteropServices;
using static AvatarToolkit.Core.AvatarFileException;

namespace AvatarToolkit.Core
{
    /// <summary>Decodes one buffer view of EXT_meshopt_compression, in the modes and filters that presets use.</summary>
    public sealed class MeshoptDecoder
    {
        const int GroupSize = 16, FifoSize = 16, MinTailBytes = 32, MaxExpansion = 64;

        readonly byte[] source;
        readonly byte[] output;
        readonly int count, stride;
        int position = 1;

        MeshoptDecoder(byte[] source, int count, int stride) =>
            (this.source, this.count, this.stride, output) = (source, count, stride, new byte[count * stride]);

        public static byte[] Decode(byte[] source, Gltf.Meshopt encoding)
        {
            int count = encoding.Count, stride = encoding.ByteStride;
            if (count < 1 || stride < 2 || stride > 256
                || (long)count * stride > Math.Min((long)MaxExpansion * source.Length, int.MaxValue))
                throw InvalidFile($"{source.Length} compressed bytes cannot hold {count} elements of {stride} bytes");
            var decoder = new MeshoptDecoder(source, count, stride);
            Action decode = (encoding.Mode, source[0], stride) switch
            {
                ("ATTRIBUTES", 0xA0, _) when source.Length > stride => decoder.DecodeAttributes,
                ("TRIANGLES", 0xE1, 2 or 4) when count % 3 == 0 && source.Length > count / 3 + FifoSize =>
                    decoder.DecodeTriangles,
                ("INDICES", 0xD1, 2 or 4) => decoder.DecodeIndices,
                _ => throw InvalidFile($"a compressed view is not a valid {encoding.Mode} stream"),
            };
            decode();
            ApplyFilter(decoder.output, encoding.Filter, stride);
            return decoder.output;
        }

        static int DecodeZigzag(uint value) => (int)(value >> 1) ^ -(int)(value & 1);

        static void ApplyFilter(byte[] bytes, string filter, int stride)
        {
            switch (filter, stride)
            {
                case ("NONE", _):
                    break;
                case ("EXPONENTIAL", _):
                    foreach (ref int word in MemoryMarshal.Cast<byte, int>(bytes.AsSpan()))
                        word = BitConverter.SingleToInt32Bits((word << 8 >> 8) * MathF.Pow(2, word >> 24));
                    break;
                case ("OCTAHEDRAL", 4):
                    for (int start = 0; start < bytes.Length; start += stride)
                        DecodeOctahedral(MemoryMarshal.Cast<byte, sbyte>(bytes.AsSpan(start, stride)));
                    break;
                case ("QUATERNION", 8):
                    for (int start = 0; start < bytes.Length; start += stride)
                        DecodeQuaternion(MemoryMarshal.Cast<byte, short>(bytes.AsSpan(start, stride)));
                    break;
                default:
                    throw UnsupportedLayout($"a compressed view has the filter {filter} with a stride of {stride}");
            }
        }

        static void DecodeOctahedral(Span<sbyte> row)
        {
            float x = row[0], y = row[1], z = row[2] - Math.Abs(x) - Math.Abs(y);
            float fold = Math.Min(z, 0);
            x += x < 0 ? -fold : fold;
            y += y < 0 ? -fold : fold;
            float scale = sbyte.MaxValue / MathF.Sqrt(x * x + y * y + z * z);
            row[0] = (sbyte)MathF.Round(x * scale);
            row[1] = (sbyte)MathF.Round(y * scale);
            row[2] = (sbyte)MathF.Round(z * scale);
        }

        static void DecodeQuaternion(Span<short> row)
        {
            int largest = row[3] & 3;
            float scale = MathF.Sqrt(0.5f) / (row[3] | 3);
            Span<float> values = stackalloc[] { 0, row[0] * scale, row[1] * scale, row[2] * scale };
            values[0] = MathF.Sqrt(
                Math.Max(0, 1 - values[1] * values[1] - values[2] * values[2] - values[3] * values[3]));
            for (int i = 0; i < 4; i++)
                row[(largest + i) % 4] = (short)MathF.Round(values[i] * short.MaxValue);
        }

        int ReadByte(int index) =>
            index < source.Length ? source[index] : throw InvalidFile("a compressed view is truncated");

        uint ReadVarint()
        {
            uint value = 0;
            for (int shift = 0, part = 0x80; part >= 0x80 && shift < 32; shift += 7)
                value |= (uint)((part = ReadByte(position++)) & 0x7F) << shift;
            return value;
        }

        void WriteIndex(int element, int index)
        {
            for (int i = 0; i < stride; i++)
                output[element * stride + i] = (byte)(index >> 8 * i);
        }

        void DecodeAttributes()
        {
            byte[] previous = source[^stride..];
            int blockSize = Math.Min(8192 / stride & -GroupSize, 256);
            for (int start = 0; start < count; start += blockSize)
                for (int column = 0; column < stride; column++)
                {
                    int groupCount = (Math.Min(blockSize, count - start) + GroupSize - 1) / GroupSize;
                    int header = position;
                    position += (groupCount + 3) / 4;
                    for (int group = 0; group < groupCount; group++)
                    {
                        int mode = ReadByte(header + group / 4) >> 2 * (group % 4) & 3;
                        DecodeGroup(mode == 0 ? 0 : 1 << mode, start + group * GroupSize, column, ref previous[column]);
                    }
                }
            if (source.Length - position != Math.Max(stride, MinTailBytes))
                throw InvalidFile("a compressed view's length does not match its elements");
        }

        /// <summary>Accumulates the deltas of one byte of 16 elements, each packed in <paramref name="bits"/>.</summary>
        void DecodeGroup(int bits, int start, int column, ref byte value)
        {
            int packed = position, sentinel = (1 << bits) - 1;
            position += GroupSize * bits / 8;
            for (int i = 0; i < GroupSize; i++)
            {
                int delta = ReadByte(packed + i * bits / 8) >> 8 - bits - i * bits % 8 & sentinel;
                if (delta == sentinel && bits is 2 or 4)
                    delta = ReadByte(position++);
                if (start + i < count)
                    output[(start + i) * stride + column] = value += (byte)DecodeZigzag((uint)delta);
            }
        }

        void DecodeIndices()
        {
            var baselines = new int[2];
            for (int element = 0; element < count; element++)
            {
                uint code = ReadVarint();
                WriteIndex(element, baselines[code & 1] += DecodeZigzag(code >> 1));
            }
        }

        void DecodeTriangles()
        {
            var edges = new (int, int)[FifoSize];
            var vertices = new int[FifoSize];
            int edgeCount = 0, vertexCount = 0, next = 0, last = 0;
            void PushEdge(int from, int to) => edges[edgeCount++ % FifoSize] = (from, to);
            int PushVertex(int vertex) => vertices[vertexCount++ % FifoSize] = vertex;
            int GetVertex(int newest, int age) => vertices[newest - age & FifoSize - 1];
            int ReadIndex() => last += DecodeZigzag(ReadVarint());

            position += count / 3;
            for (int element = 0; element < count; element += 3)
            {
                int code = source[1 + element / 3], low = code & 15, newest = vertexCount - 1, a, b, c;
                if (code < 0xF0)
                {
                    (a, b) = edges[edgeCount - 1 - (code >> 4) & FifoSize - 1];
                    c = low switch
                    {
                        0 => PushVertex(next++),
                        13 => PushVertex(--last),
                        14 => PushVertex(++last),
                        15 => PushVertex(ReadIndex()),
                        _ => GetVertex(newest, low),
                    };
                }
                else
                {
                    int ages = low < 14 ? source[source.Length - FifoSize + low] : ReadByte(position++);
                    if (low >= 14 && ages == 0)
                        next = 0;
                    a = low == 15 ? ReadIndex() : next++;
                    int Resolve(int age) => age == 0 ? next++ : age == 15 ? ReadIndex() : GetVertex(newest, age - 1);
                    (b, c) = (Resolve(ages >> 4), Resolve(ages & 15));
                    PushVertex(a);
                    if (ages >> 4 is 0 or 15)
                        PushVertex(b);
                    if ((ages & 15) is 0 or 15)
                        PushVertex(c);
                    PushEdge(b, a);
                }
                PushEdge(c, b);
                PushEdge(a, c);
                WriteIndex(element, a);
                WriteIndex(element + 1, b);
                WriteIndex(element + 2, c);
            }
        }
    }
}
