#include "GlbFile.h"

#include <algorithm>
#include <cstring>

namespace AvatarCore
{
namespace
{
constexpr size_t FileHeaderSize = 12, ChunkHeaderSize = 8, MaxJsonSize = 32 << 20;
enum GltfComponent : size_t
{
	Signed8 = 5120,
	Unsigned8,
	Signed16,
	Unsigned16,
	Unsigned32 = 5125,
	Single
};

// Every platform that Unreal runs on is little-endian, as glTF is.
template <typename Number>
Number LoadNumber(const uint8_t* Bytes)
{
	Number Result;
	std::memcpy(&Result, Bytes, sizeof Result);
	return Result;
}

size_t GetComponentSize(size_t Type)
{
	return Type == Single						 ? 4
		: Type == Signed16 || Type == Unsigned16 ? 2
		: Type == Signed8 || Type == Unsigned8	 ? 1
												 : 0;
}

bool IsInRange(size_t Offset, size_t Length, size_t Size)
{
	return Offset <= Size && Length <= Size - Offset;
}
}

Json Json::operator[](const char* Key) const
{
	if (!Value || !Value->IsObject())
		return Json();
	const auto Member = Value->FindMember(Key);
	return Json(Member == Value->MemberEnd() ? nullptr : &Member->value);
}

std::string_view Json::AsString() const
{
	return Value && Value->IsString() ? std::string_view(Value->GetString(), Value->GetStringLength()) : "";
}

size_t Json::Index(size_t Default) const
{
	return !Value ? Default : Value->IsUint() ? Value->GetUint() : NoIndex;
}

float Accessor::Get(size_t Element, size_t Component) const
{
	const uint8_t* Start = Bytes + Element * Stride + Component * GetComponentSize(ComponentType);
	const auto Decode = [this](float Integer, float MaxValue)
	{ return bNormalised ? std::max(Integer / MaxValue, -1.f) : Integer; };
	switch (ComponentType)
	{
	case Signed8: return Decode(LoadNumber<int8_t>(Start), 127);
	case Unsigned8: return Decode(LoadNumber<uint8_t>(Start), 255);
	case Signed16: return Decode(LoadNumber<int16_t>(Start), 32767);
	case Unsigned16: return Decode(LoadNumber<uint16_t>(Start), 65535);
	default: return LoadNumber<float>(Start);
	}
}

uint32_t SparseVectors::GetIndex(size_t Element) const
{
	return LoadNumber<uint32_t>(Indices.Bytes + Element * Indices.Stride);
}

GlbFile::GlbFile(const uint8_t* Bytes, size_t Size)
{
	ReadChunks(Bytes, Size);
}

bool GlbFile::Fail(const std::string& Reason)
{
	if (Error.empty())
		Error = Reason;
	return false;
}

bool GlbFile::ReadChunks(const uint8_t* Bytes, size_t Size)
{
	if (Size < FileHeaderSize || std::memcmp(Bytes, "glTF", 4) != 0 || LoadNumber<uint32_t>(Bytes + 4) != 2)
		return Fail("it is not a binary glTF 2 file");
	const size_t Length = LoadNumber<uint32_t>(Bytes + 8);
	if (Size < Length)
		return Fail("it is truncated: " + std::to_string(Size) + " of " + std::to_string(Length) + " bytes");

	std::string_view JsonText;
	for (size_t Offset = FileHeaderSize; Offset + ChunkHeaderSize <= Length;)
	{
		const size_t ChunkSize = LoadNumber<uint32_t>(Bytes + Offset);
		const uint8_t *ChunkType = Bytes + Offset + 4, *Chunk = Bytes + Offset + ChunkHeaderSize;
		if (!IsInRange(Offset + ChunkHeaderSize, ChunkSize, Length))
			return Fail("invalid file: a chunk extends past the end of the file");
		if (std::memcmp(ChunkType, "JSON", 4) == 0)
			JsonText = std::string_view(reinterpret_cast<const char*>(Chunk), ChunkSize);
		else if (std::memcmp(ChunkType, "BIN", 4) == 0)
		{
			Binary = Chunk;
			BinarySize = ChunkSize;
		}
		Offset += ChunkHeaderSize + ChunkSize;
	}
	if (JsonText.size() > MaxJsonSize)
		return Fail("its JSON exceeds the limit of 32 MiB");
	// The iterative parser, because deep nesting would overflow the stack of the recursive one.
	constexpr unsigned Flags = rapidjson::kParseIterativeFlag | rapidjson::kParseValidateEncodingFlag;
	if (JsonText.empty() || Document.Parse<Flags>(JsonText.data(), JsonText.size()).HasParseError())
		return Fail("invalid file: its JSON does not parse");
	return true;
}

Accessor GlbFile::RejectAccessor(const std::string& Reason)
{
	Fail(Reason);
	return Accessor();
}

Accessor GlbFile::OpenAccessor(Json Index, const std::string& Name, std::string_view Type, size_t Width)
{
	const Json Entry = (*this)["accessors"].At(Index.Index());
	if (!Entry.Exists())
		return RejectAccessor("it has no " + Name);
	if (Entry["sparse"].Exists())
		return RejectAccessor("its " + Name + " is sparse, which is supported only for blendshapes");
	const size_t ComponentType = Entry["componentType"].Index(), ElementSize = Width * GetComponentSize(ComponentType);
	if (ElementSize == 0 || Entry["type"].AsString() != Type)
		return RejectAccessor("invalid file: its " + Name + " is not a supported " + std::string(Type) + " accessor");
	return OpenView(
		Entry, Name, {nullptr, Entry["count"].Index(), 0, ComponentType, Entry["normalized"].IsTrue()}, ElementSize);
}

SparseVectors GlbFile::OpenSparseVectors(Json Index, const std::string& Name)
{
	const Json Entry = (*this)["accessors"].At(Index.Index()), Sparse = Entry["sparse"];
	if (Entry["bufferView"].Exists() || Entry["componentType"].Index() != Single ||
		Entry["type"].AsString() != "VEC3" || Sparse["indices"]["componentType"].Index() != Unsigned32)
		return {RejectAccessor("its " + Name + " is not sparse float vectors: convert it with `toolkit export`"), {}};
	const size_t Count = Sparse["count"].Index();
	return {OpenView(Sparse["indices"], Name, {nullptr, Count, 0, Unsigned32, false}, sizeof(uint32_t)),
		OpenView(Sparse["values"], Name, {nullptr, Count, 0, Single, false}, 3 * sizeof(float))};
}

Accessor GlbFile::OpenView(Json Entry, const std::string& Name, Accessor Result, size_t ElementSize)
{
	const Json View = (*this)["bufferViews"].At(Entry["bufferView"].Index());
	if (!View.Exists() || View["buffer"].Index() != 0 || (*this)["buffers"].At(0)["uri"].Exists())
		return RejectAccessor("its " + Name + " is compressed or outside the glb, which is not supported");
	Result.Stride = View["byteStride"].Index(ElementSize);
	const size_t ViewOffset = View["byteOffset"].Index(0), ViewSize = View["byteLength"].Index();
	const size_t Offset = Entry["byteOffset"].Index(0);
	if (!IsInRange(ViewOffset, ViewSize, BinarySize) || !IsInRange(Offset, ElementSize, ViewSize) ||
		Result.Stride < ElementSize || Result.Count == 0 ||
		Result.Count - 1 > (ViewSize - Offset - ElementSize) / Result.Stride)
		return RejectAccessor("invalid file: its " + Name + " lies outside the data");
	Result.Bytes = Binary + ViewOffset + Offset;
	return Result;
}
}
