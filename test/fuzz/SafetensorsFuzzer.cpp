// A safetensors file, or a shard index.

#include "runtime/formats/Safetensors.h"
#include "runtime/formats/Shape.h"
#include "support/Error.h"
#include "test/fuzz/Fuzzer.h"

#include <cstring>

namespace mpk::fuzz {
namespace {

bool isIndex(std::string_view bytes) { return bytes.starts_with("{\""); }

void read(std::string_view bytes) {
  if (isIndex(bytes)) {
    for (const auto &[name, shard] : readShardIndex(bytes, "folder/index.json"))
      if (*shard.lexically_normal().begin() != "folder")
        throw Failure("the shard {} is outside its folder", shard.string());
    return;
  }
  for (const auto &[name, tensor] : readSafetensors(bytes, "model.safetensors"))
    if (tensor.bytes.end() > bytes.end() ||
        (tensor.type &&
         checkedVolume(tensor.shape, bytesOf(*tensor.type)) != std::ssize(tensor.bytes)))
      throw Failure("the tensor {} has the wrong bytes", name);
}

Tree decode(std::string_view bytes) {
  if (isIndex(bytes))
    return Tree::parse(bytes);
  uint64_t length = 0;
  bytes.copy(reinterpret_cast<char *>(&length), sizeof length);
  bytes = bytes.substr(sizeof length);
  return Tree::array({Tree::parse(bytes.substr(0, length)), bytes.substr(length).size()});
}

std::string encode(const Tree &tree) {
  if (tree.is_object())
    return kJsonText.encode(tree);
  std::string header = kJsonText.encode(tree.at(0));
  uint64_t length = header.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + header +
         std::string(tree.at(1).is_number_integer() ? tree[1].get<size_t>() % 1024 : 0, '\0');
}

constexpr Codec kHeaderAndDataSize = {decode, encode};

} // namespace

const Target kTarget = {read, &kHeaderAndDataSize};

} // namespace mpk::fuzz
