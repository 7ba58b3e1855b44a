#include "runtime/formats/Safetensors.h"

#include "runtime/formats/OtherFormats.h"
#include "runtime/formats/Shape.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Json.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <cstring>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace fs = std::filesystem;

namespace mpk {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used as stored");

// Together these bound the memory of a parsed table, and leave room for 100,000 tensors.
constexpr uint64_t kMaxTableBytes = 16 << 20;
constexpr int64_t kMaxTableValues = 1 << 20;
constexpr size_t kMaxRank = 64;
constexpr size_t kMaxIndexedTensors = 1 << 20;

struct StoredType {
  std::string_view name;
  int64_t bits;
  std::optional<ElementType> type = std::nullopt;
};

constexpr StoredType kStoredTypes[] = {
    {"BF16", 16, ElementType::BF16},
    {"F16", 16, ElementType::F16},
    {"F32", 32, ElementType::F32},
    {"I32", 32, ElementType::I32},
    {"BOOL", 8, ElementType::Bool},
    {"U8", 8, ElementType::U8},
    {"I8", 8, ElementType::I8},
    {"U16", 16, ElementType::U16},
    {"I16", 16, ElementType::I16},
    {"U32", 32, ElementType::U32},
    {"U64", 64, ElementType::U64},
    {"I64", 64, ElementType::I64},
    {"F64", 64, ElementType::F64},
    {"C64", 64},
    {"F4", 4},
    {"F6_E2M3", 6},
    {"F6_E3M2", 6},
    {"F8_E4M3", 8, ElementType::U8}, // The codes of a quantised matrix.
    {"F8_E5M2", 8},
    {"F8_E8M0", 8},
    {"F8_E4M3FNUZ", 8},
    {"F8_E5M2FNUZ", 8},
};

/// A tensor's place in the data that follows the header.
struct Extent {
  int64_t begin;
  int64_t end;
  const std::string *name;

  auto operator<=>(const Extent &) const = default;
};

[[noreturn]] void refuseTruncated(const fs::path &file, uint64_t found, uint64_t needed) {
  throw BadInput("{}: truncated: the file has {} bytes and needs at least {}; download it again",
                 file.string(), found, needed);
}

JsonValue parseTable(std::string_view text, const fs::path &file) {
  auto opensValue = [](char c) { return c == ',' || c == '[' || c == '{'; };
  if (text.size() > kMaxTableBytes || std::ranges::count_if(text, opensValue) > kMaxTableValues)
    throw BadInput("{}: the table of tensors is too large: the limits are {} bytes and {} JSON "
                   "values; save the model in more shards, or with less metadata",
                   file.string(), kMaxTableBytes, kMaxTableValues);
  return JsonValue::parse(text, file.string());
}

std::string_view headerOf(std::string_view bytes, const fs::path &file) {
  uint64_t length = 0;
  if (bytes.size() <= sizeof length)
    refuseTruncated(file, bytes.size(), sizeof length + 2);
  std::memcpy(&length, bytes.data(), sizeof length);
  std::string_view rest = bytes.substr(sizeof length);

  // Read as a length, the signature of any other format is enormous.
  if (length > rest.size() && (length > kMaxTableBytes || rest[0] != '{')) {
    refuseOtherFormat(bytes, file);
    throw BadInput("{}: not a safetensors file, or a damaged one: it has {} bytes and claims a "
                   "header of {}; download it again",
                   file.string(), bytes.size(), length);
  }
  if (length > rest.size())
    refuseTruncated(file, bytes.size(), sizeof length + length);
  return rest.substr(0, length);
}

const StoredType &readType(const JsonValue &dtype) {
  const auto *found = std::ranges::find(kStoredTypes, dtype.string(), &StoredType::name);
  if (found == std::end(kStoredTypes))
    dtype.refuse(fmt::format("unknown element type {}; save the weights as BF16, F16 or F32",
                             dtype.excerpt()));
  return *found;
}

std::vector<int64_t> readSizes(const JsonValue &list) {
  std::vector<int64_t> sizes;
  for (const JsonValue &element : list.elements())
    sizes.push_back(element.integer(0));
  if (sizes.size() > kMaxRank)
    list.refuse(fmt::format("expected at most {} numbers, found {}", kMaxRank, sizes.size()));
  return sizes;
}

/// Fills in all of `tensor` but its bytes, and returns where they are.
Extent readEntry(const std::string &name, const JsonValue &entry, StoredTensor &tensor) {
  const StoredType &stored = readType(entry.at("dtype"));
  tensor.typeName = stored.name;
  tensor.type = stored.type;
  tensor.shape = readSizes(entry.at("shape"));

  JsonValue place = entry.at("data_offsets");
  std::vector<int64_t> offsets = readSizes(place);
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    place.refuse(fmt::format("expected [begin, end] in order, found {}", place.excerpt()));
  std::optional<int64_t> bits = checkedVolume(tensor.shape, stored.bits);
  if (!bits || *bits % 8 != 0)
    entry.refuse(fmt::format("the size of {} [{}] {}", stored.name, fmt::join(tensor.shape, ", "),
                             bits ? "is not a whole number of bytes" : "overflows"));
  if (*bits / 8 != offsets[1] - offsets[0])
    entry.refuse(fmt::format("{} [{}] takes {} bytes, but data_offsets span {}", stored.name,
                             fmt::join(tensor.shape, ", "), *bits / 8, offsets[1] - offsets[0]));
  return {offsets[0], offsets[1], &name};
}

/// The format allows neither holes nor overlaps. Returns the size of the data.
uint64_t checkTiling(std::vector<Extent> &extents, const fs::path &file) {
  std::ranges::sort(extents);
  int64_t covered = 0;
  for (const Extent &extent : extents) {
    if (extent.begin != covered)
      throw BadInput("{}: the data of {} starts at {}, {} at {}; the file is damaged, so download "
                     "or save it again",
                     file.string(), quoteJson(*extent.name), extent.begin,
                     extent.begin < covered ? "inside a tensor that ends"
                                            : "after a hole that starts",
                     covered);
    covered = extent.end;
  }
  return covered;
}

} // namespace

std::map<std::string, StoredTensor> readSafetensors(std::string_view bytes, const fs::path &file) {
  std::string_view header = headerOf(bytes, file);
  std::map<std::string, StoredTensor> tensors;
  std::vector<Extent> extents;
  for (const auto &[name, entry] : parseTable(header, file).members()) {
    if (name == "__metadata__")
      continue;
    auto &[key, tensor] = *tensors.try_emplace(name).first;
    tensor.file = file;
    extents.push_back(readEntry(key, entry, tensor));
  }

  uint64_t dataStart = sizeof(uint64_t) + header.size();
  uint64_t needed = dataStart + checkTiling(extents, file);
  if (bytes.size() < needed)
    refuseTruncated(file, bytes.size(), needed);
  if (bytes.size() > needed)
    throw BadInput("{}: {} bytes follow the last tensor; the file is damaged, so download or save "
                   "it again",
                   file.string(), bytes.size() - needed);
  for (const Extent &extent : extents)
    tensors.at(*extent.name).bytes =
        bytes.substr(dataStart + extent.begin, extent.end - extent.begin);
  return tensors;
}

std::map<std::string, fs::path> readShardIndex(std::string_view bytes, const fs::path &file,
                                               const std::optional<fs::path> &folder) {
  JsonValue index = JsonValue::parse(bytes, file.string()).at("weight_map");
  if (index.isObject() && index.raw().size() > kMaxIndexedTensors)
    index.refuse(fmt::format("expected at most {} tensors, found {}", kMaxIndexedTensors,
                             index.raw().size()));
  std::map<std::string, fs::path> shards;
  for (const auto &[name, shard] : index.members()) {
    // A path takes some fifty bytes for each of its parts.
    if (shard.string().size() > NAME_MAX)
      shard.refuse(fmt::format("expected a name of at most {} bytes, found {}", NAME_MAX,
                               shard.string().size()));
    if (!staysInFolder(shard.string()))
      shard.refuse(fmt::format("the shard {} is not inside the index's folder; expected a relative "
                               "name without \"..\"",
                               shard.excerpt()));
    shards[name] =
        folder.value_or(file.parent_path()) / fs::path(shard.string()).lexically_normal();
  }
  return shards;
}

} // namespace mpk
