#include "runtime/formats/OtherFormats.h"

#include "support/Error.h"

#include <set>

namespace fs = std::filesystem;

namespace mpk {
namespace {

[[noreturn]] void refuseGguf(const fs::path &file) {
  throw BadInput("{}: this is a GGUF file, which mpkc does not read; use the model's safetensors "
                 "release",
                 file.string());
}

[[noreturn]] void refusePickle(const fs::path &file) {
  throw BadInput("{}: this is a PyTorch pickle, which mpkc does not read; load the model in "
                 "transformers and call save_pretrained to get safetensors",
                 file.string());
}

} // namespace

void refuseAdapter(const fs::path &file) {
  if (file.stem() == "adapter_model" || file.filename() == "adapter_config.json")
    throw BadInput("{}: this is an adapter (LoRA), not a whole model; merge it into its base model "
                   "with PEFT's merge_and_unload, and use the folder that save_pretrained writes",
                   file.string());
}

void refuseOtherFormat(std::string_view bytes, const fs::path &file) {
  if (bytes.starts_with("GGUF"))
    refuseGguf(file);
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\x80\2"))
    refusePickle(file);
}

void refuseOtherFormatsIn(const fs::path &folder) {
  std::error_code ignored;
  std::set<fs::path> files = {fs::directory_iterator(folder, ignored), fs::directory_iterator()};
  for (const fs::path &file : files)
    refuseAdapter(file);
  for (const fs::path &file : files) {
    fs::path suffix = file.extension();
    if (suffix == ".gguf")
      refuseGguf(file);
    if ((suffix == ".bin" || suffix == ".pth" || suffix == ".pt") && file.stem() != "training_args")
      refusePickle(file);
  }
}

} // namespace mpk
