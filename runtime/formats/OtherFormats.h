#ifndef MPK_RUNTIME_FORMATS_OTHERFORMATS_H
#define MPK_RUNTIME_FORMATS_OTHERFORMATS_H

#include <filesystem>
#include <string_view>

namespace mpk {

// What users take for a checkpoint and mpkc does not read. Each throws BadInput with the remedy if
// it knows the thing, and otherwise returns.

/// A LoRA adapter, by the file's name.
void refuseAdapter(const std::filesystem::path &file);
/// GGUF or a PyTorch pickle, by the first bytes.
void refuseOtherFormat(std::string_view bytes, const std::filesystem::path &file);
/// Any of them, by the names in a folder that has no checkpoint.
void refuseOtherFormatsIn(const std::filesystem::path &folder);

} // namespace mpk

#endif
