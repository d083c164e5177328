// The glb container: its JSON, and its accessors with every offset checked.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <rapidjson/document.h>

namespace AvatarCore
{
// A JSON value that may be missing or of the wrong type, so that a chain of look-ups needs one check at its end.
class Json
{
public:
	static constexpr size_t NoIndex = SIZE_MAX;

	explicit Json(const rapidjson::Value* InValue = nullptr) : Value(InValue) {}

	bool Exists() const { return Value != nullptr; }
	bool IsTrue() const { return Value && Value->IsTrue(); }
	size_t Size() const { return Value && Value->IsArray() ? Value->Size() : 0; }
	Json At(size_t Index) const { return Json(Index < Size() ? &(*Value)[rapidjson::SizeType(Index)] : nullptr); }
	Json operator[](const char* Key) const;
	std::string_view AsString() const;
	double AsNumber() const { return Value && Value->IsNumber() ? Value->GetDouble() : 0; }
	// NoIndex for anything but a 32-bit unsigned integer.
	size_t Index(size_t Default = NoIndex) const;

private:
	const rapidjson::Value* Value;
};

// A view of Count elements in the file's bytes.
struct Accessor
{
	const uint8_t* Bytes = nullptr;
	size_t Count = 0, Stride = 0, ComponentType = 0;
	bool bNormalised = false;

	float Get(size_t Element, size_t Component) const;
};

// The stored rows of a sparse accessor of vectors, whose other rows are zero.
struct SparseVectors
{
	Accessor Indices, Values;

	uint32_t GetIndex(size_t Element) const;
};

// Unreal builds games without exceptions, so the first error is kept in Error. The bytes must outlive this object.
class GlbFile
{
public:
	GlbFile(const uint8_t* Bytes, size_t Size);

	Json operator[](const char* Key) const { return Json(&Document)[Key]; }
	// Type is glTF's name for Width components. The result is empty after an error.
	Accessor OpenAccessor(Json Index, const std::string& Name, std::string_view Type, size_t Width);
	SparseVectors OpenSparseVectors(Json Index, const std::string& Name);
	bool Fail(const std::string& Reason);

	std::string Error;

private:
	bool ReadChunks(const uint8_t* Bytes, size_t Size);
	// Completes Result from the bufferView and byteOffset of Entry.
	Accessor OpenView(Json Entry, const std::string& Name, Accessor Result, size_t ElementSize);
	Accessor RejectAccessor(const std::string& Reason);

	rapidjson::Document Document;
	const uint8_t* Binary = nullptr;
	size_t BinarySize = 0;
};
}
