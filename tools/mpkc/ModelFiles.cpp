#include "tools/mpkc/ModelFiles.h"

#include "runtime/support/Error.h"
#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

class Locator {
public:
  Locator(const ModelArguments &arguments, HubNeeds needs) : arguments(arguments), needs(needs) {}

  fs::path model() {
    return find(arguments.model, arguments.file, arguments.weights ? HubNeeds() : needs);
  }
  fs::path weights() {
    return find(*arguments.weights, std::nullopt, {true, needs.stopTokens, needs.tokenizer});
  }

  void refuseUnusedOptions() const {
    if ((arguments.revision && !usedHub) || (arguments.file && !usedFile))
      throw BadInput("--revision and --file choose within a hub id, and '{}' is a path",
                     arguments.model);
  }

private:
  fs::path find(const std::string &name, const std::optional<std::string> &file, HubNeeds wanted) {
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
    return resolveHubModel({id, arguments.revision.value_or("main"), file, wanted}, say);
  }

  const ModelArguments &arguments;
  HubNeeds needs;
  bool usedHub = false;
  bool usedFile = false;
};

} // namespace

ModelFiles ModelFiles::locate(const ModelArguments &arguments, HubNeeds needs) {
  Locator locator(arguments, needs);
  ModelFiles files{ModelPaths::at(locator.model(), arguments.model, needs.weights)};
  if (arguments.weights)
    files.weights = locator.weights();
  locator.refuseUnusedOptions();
  if (needs.weights && !files.weights)
    throw BadInput("{}: it holds no weights; name their folder or file with --weights",
                   arguments.model);
  return files;
}

fs::path folderOf(const fs::path &path) {
  if (fs::is_directory(path))
    return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

} // namespace mpk::cli
