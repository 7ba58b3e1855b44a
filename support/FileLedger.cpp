#include "support/FileLedger.h"

#include "support/Error.h"
#include "support/Files.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <vector>

namespace fs = std::filesystem;

namespace mpk {
namespace {

/// By the names that transformers and the ONNX exporters give.
bool isNamedAsModelPart(const fs::path &path) {
  constexpr std::string_view kNames[] = {
      "adapter_config.json", "added_tokens.json",        "chat_template.jinja",
      "config.json",         "genai_config.json",        "generation_config.json",
      "merges.txt",          "quantization_config.json", "quantize_config.json",
      "tokenizer.json",      "special_tokens_map.json",  "tokenizer.model",
      "vocab.json",          "tokenizer_config.json"};
  constexpr std::string_view kEndings[] = {".gguf", ".safetensors.index.json", ".onnx",
                                           ".onnx.data", ".safetensors"};
  std::string name = path.filename();
  return std::ranges::count(kNames, name) != 0 ||
         std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); }) ||
         path.extension().string().starts_with(".onnx_data") ||
         (name.starts_with("pytorch_model") && name.ends_with(".bin"));
}

bool isSameFile(const fs::path &one, const fs::path &other) {
  std::error_code ignored;
  return fs::equivalent(one, other, ignored);
}

struct Output {
  explicit Output(const fs::path &path) : given(path) {
    std::error_code ignored;
    resolved = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
    exists = fs::is_regular_file(resolved, ignored);
  }

  [[noreturn]] void refuse(std::string_view what, const fs::path &file) const {
    throw BadInput("{}: writing it would destroy {}, {}; choose another place for the output",
                   given.string(), what, file.lexically_normal().string());
  }

  void spareInput(const fs::path &input) const {
    if (exists && isSameFile(resolved, input))
      refuse("an input", input);
  }

  /// A part may be a link to a file of any name, as in the hub's cache.
  void spareModelIn(const fs::path &folder) const {
    if (!exists)
      return;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
      if (isNamedAsModelPart(*entry) && isSameFile(resolved, *entry))
        refuse("part of a model", *entry);
  }

  fs::path given;
  /// What writeFile replaces.
  fs::path resolved;
  bool exists;
};

/// It keeps paths, since a long-lived process outlasts the inodes behind them.
struct Ledger {
  void check(const Output &output) const {
    for (const fs::path &input : inputs)
      output.spareInput(input);
    for (const fs::path &name : {output.given, output.resolved})
      if (output.exists && isNamedAsModelPart(name))
        output.refuse("part of a model", name);
    for (const fs::path &folder : folders)
      output.spareModelIn(folder);
    // A device or a pipe keeps nothing that could be replaced.
    if (std::error_code ignored; fs::is_other(fs::status(output.given, ignored)))
      return;
    for (const Output &other : outputs)
      if (output.resolved == other.resolved ||
          (output.exists && isSameFile(output.resolved, other.resolved)))
        throw BadInput("the outputs {} and {} are the same; give each its own file",
                       other.given.string(), output.given.string());
  }

  std::mutex mutex;
  std::set<fs::path> inputs;
  /// Those that hold the inputs.
  std::set<fs::path> folders;
  std::vector<Output> outputs;
};

Ledger &theLedger() {
  // Never destroyed, since other threads may read files while the process exits.
  static auto *ledger = new Ledger;
  return *ledger;
}

} // namespace

void noteInput(const fs::path &path) {
  std::error_code ignored;
  fs::path input = fs::absolute(path, ignored);
  Ledger &ledger = theLedger();
  std::scoped_lock lock(ledger.mutex);
  for (const Output &output : ledger.outputs) {
    output.spareInput(input);
    if (!ledger.folders.contains(input.parent_path()))
      output.spareModelIn(input.parent_path());
  }
  ledger.inputs.insert(input);
  ledger.folders.insert(input.parent_path());
}

void checkOutput(const fs::path &path) {
  checkWritable(path);
  Ledger &ledger = theLedger();
  std::scoped_lock lock(ledger.mutex);
  ledger.check(Output(path));
}

void reserveOutput(const fs::path &path, bool isFolderMade) {
  if (isFolderMade)
    checkWritable(path);
  Output output(path);
  Ledger &ledger = theLedger();
  std::scoped_lock lock(ledger.mutex);
  ledger.check(output);
  ledger.outputs.push_back(std::move(output));
}

} // namespace mpk
