#ifndef MPK_RUNTIME_FORMATS_SAFETENSORS_H
#define MPK_RUNTIME_FORMATS_SAFETENSORS_H

#include "runtime/formats/WeightStore.h"

namespace mpk {

/// The tensors in `bytes`, the contents of `file`. They point into `bytes`, and together cover its
/// data exactly. Only the header is read.
std::map<std::string, StoredTensor> readSafetensors(std::string_view bytes,
                                                    const std::filesystem::path &file);

/// A shard index: for each tensor, the path of its shard. As in transformers, names are relative to
/// the checkpoint's `folder`, which by default is that of the index.
std::map<std::string, std::filesystem::path>
readShardIndex(std::string_view bytes, const std::filesystem::path &file,
               const std::optional<std::filesystem::path> &folder = std::nullopt);

} // namespace mpk

#endif
