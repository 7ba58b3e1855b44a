#ifndef MPK_RUNTIME_FORMATS_WEIGHTSTORE_H
#define MPK_RUNTIME_FORMATS_WEIGHTSTORE_H

#include "runtime/formats/ElementType.h"
#include "runtime/formats/Manifest.h"

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace mpk {

namespace onnx {
struct Model;
} // namespace onnx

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
  /// Whether `folder` holds a safetensors file or a shard index, and the one that its config names.
  static bool existsIn(const std::filesystem::path &folder);
  /// The file or the index that `transformers_weights` names in the folder's config.json, relative
  /// to the folder. Throws BadInput if that is neither, or lies outside.
  static std::optional<std::string> namedByConfig(const std::filesystem::path &folder);

  const std::filesystem::path &origin() const { return source; }
  /// The file or the index that was opened.
  const std::filesystem::path &mainFile() const { return chosen; }
  /// Where the config of these weights is, if they have one.
  std::filesystem::path configFile() const { return folder / "config.json"; }
  /// Null unless they are those of an ONNX file that has nodes.
  const onnx::Model *onnxModel() const { return model.get(); }
  const std::map<std::string, StoredTensor> &tensors() const { return byName; }
  const StoredTensor *find(const std::string &name) const;
  /// Lets bind() find the tensors by their other names.
  void useAliases(Aliases given);
  /// For a model that was compiled without these weights, and so may have other names for them.
  const StoredTensor *bind(const std::string &name) const;
  /// Throws BadInput unless that gives such a tensor.
  void require(const std::string &name, ElementType type, const std::vector<int64_t> &shape) const;

private:
  void addFile(const std::filesystem::path &file);
  void addShards(const std::filesystem::path &index);

  std::filesystem::path source;
  std::filesystem::path chosen;
  std::filesystem::path folder;
  std::shared_ptr<const onnx::Model> model;
  /// What holds the tensors' bytes.
  std::vector<std::shared_ptr<const void>> storage;
  std::map<std::string, StoredTensor> byName;
  Aliases aliases;
  /// To the stored name.
  std::map<std::string, std::string> byCommonName;
};

} // namespace mpk

#endif
