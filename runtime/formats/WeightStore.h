#ifndef MPK_RUNTIME_FORMATS_WEIGHTSTORE_H
#define MPK_RUNTIME_FORMATS_WEIGHTSTORE_H

#include "runtime/formats/ElementType.h"

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mpk {

/// A row-major tensor inside a mapped file. Its bytes need not be aligned.
struct StoredTensor {
  /// As the file spells it, such as `BF16` or `I8`.
  std::string typeName;
  /// Empty for a type that mpkc does not compute with.
  std::optional<ElementType> type;
  std::vector<int64_t> shape;
  std::string_view bytes;
  std::filesystem::path file;
  /// Otherwise the bytes were decoded into memory.
  bool isMapped = true;
};

/// The tensors of a safetensors file, a checkpoint's shards or an ONNX model, memory-mapped.
class WeightStore {
public:
  /// `path` is such a file, a shard index, or a checkpoint's folder. Every header is
  /// validated; what is wrong, or is weights in another format, throws BadInput.
  static WeightStore open(const std::filesystem::path &path);
  /// Whether `folder` holds a safetensors file or a shard index.
  static bool existsIn(const std::filesystem::path &folder);

  const std::filesystem::path &origin() const { return source; }
  const std::map<std::string, StoredTensor> &tensors() const { return byName; }
  const StoredTensor *find(const std::string &name) const;
  /// For a model that was compiled without these weights. The published GPT-2 is stored without the
  /// root of its names, which its config does not tell.
  const StoredTensor *bind(const std::string &name) const;

private:
  void addFile(const std::filesystem::path &file);
  void addShards(const std::filesystem::path &index);

  std::filesystem::path source;
  /// What holds the tensors' bytes.
  std::vector<std::shared_ptr<const void>> storage;
  std::map<std::string, StoredTensor> byName;
};

} // namespace mpk

#endif
