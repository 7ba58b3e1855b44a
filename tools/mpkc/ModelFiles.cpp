#include "tools/mpkc/ModelFiles.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "tools/hub/Hub.h"
#include "tools/mpkc/Console.h"

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

class Locator {
public:
  Locator(const ModelArguments &arguments, bool needsWeights)
      : arguments(arguments), needsWeights(needsWeights) {}

  fs::path model() {
    return find(arguments.model, arguments.file, needsWeights && !arguments.weights);
  }
  fs::path weights() { return find(*arguments.weights, std::nullopt, true); }

  void refuseUnusedOptions() const {
    if ((arguments.revision && !usedHub) || (arguments.file && !usedFile))
      throw BadInput("--revision and --file choose within a hub id, and '{}' is a path",
                     arguments.model);
  }

private:
  fs::path find(const std::string &name, const std::optional<std::string> &file, bool withWeights) {
    if (isListed(name))
      return name;
    std::string id = name.substr(0, name.find_last_not_of('/') + 1);
    if (constexpr std::string_view kSite = "https://huggingface.co/"; id.starts_with(kSite))
      throw BadInput("{}: name the model by its hub id, which is what follows {}", name, kSite);
    // `llama/` is a folder's name, while `owner/llama/` may be an id.
    if (!looksLikeHubId(id.find('/') == std::string::npos ? name : id))
      throw BadInput("{}: there is no such file or folder", name);
    usedHub = true;
    usedFile |= file.has_value();
    return resolveHubModel({id, arguments.revision.value_or("main"), file, withWeights}, say);
  }

  const ModelArguments &arguments;
  bool needsWeights;
  bool usedHub = false;
  bool usedFile = false;
};

} // namespace

ModelFiles ModelFiles::locate(const ModelArguments &arguments, bool needsWeights) {
  Locator locator(arguments, needsWeights);
  ModelFiles files{ModelPaths::at(locator.model(), arguments.model, needsWeights)};
  if (arguments.weights)
    files.weights = locator.weights();
  locator.refuseUnusedOptions();
  if (needsWeights && !files.weights)
    throw BadInput("{}: it holds no weights; name their folder or file with --weights",
                   arguments.model);
  for (const auto &[option, file] :
       {std::pair("--schedule", arguments.schedule), std::pair("--tuning", arguments.tuning),
        std::pair("--target", arguments.target)})
    if (file)
      files.ofOptions[option] = *file;
  for (const auto &[name, file] : arguments.constants)
    files.ofOptions["--constant " + name] = file;
  return files;
}

void ModelFiles::checkOutput(const fs::path &output, bool mayReplaceDefinition) const {
  if (output == "-")
    throw BadInput("'-' will not do here, since standard output has the results; name a file");
  checkWritable(output);
  std::error_code ignored;
  std::string name = output.filename();
  bool isCheckpointFile = name == "config.json" || name == "generation_config.json" ||
                          name == "tokenizer.json" ||
                          name.find(".safetensors") != std::string::npos;
  if ((isCheckpointFile && fs::exists(output, ignored)) ||
      (weights && fs::equivalent(output, *weights, ignored)) ||
      (!mayReplaceDefinition && fs::equivalent(output, definition, ignored)))
    throw BadInput("{}: writing it would destroy part of a model; choose another file",
                   output.string());
  for (const auto &[option, file] : ofOptions)
    if (fs::equivalent(output, file, ignored))
      throw BadInput("{}: writing it would destroy what {} reads; choose another file",
                     output.string(), option);
}

fs::path folderOf(const fs::path &path) {
  if (fs::is_directory(path))
    return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

} // namespace mpk::cli
