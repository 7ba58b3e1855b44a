#include "tools/mpkc/Source.h"

#include "support/Error.h"
#include "support/Files.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"

#include <deque>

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

void showRemark(void *, const char *text) { say(text); }

void showProgress(void *, const char *step) {
  static std::deque<Progress> steps;
  if (step)
    steps.emplace_back(step);
  else
    steps.pop_back();
}

/// The first of GPUs that are named one by one. Other names leave the target to the GPU present.
std::optional<mpkc::Device> firstListed(const std::string &devices) {
  if (!devices.starts_with("cuda:"))
    return std::nullopt;
  std::string first = devices.substr(0, devices.find(','));
  mpk_device_options options{};
  options.name = first.c_str();
  return mpkc::Device(options);
}

} // namespace

mpkc::Source openSource(const ModelArguments &arguments, const SourceNeeds &needs) {
  Locator locator(arguments, needs.files);
  fs::path model = locator.model();
  fs::path weights = arguments.weights ? locator.weights() : "";
  locator.refuseUnusedOptions();

  std::vector<mpk_option> named;
  named.reserve(arguments.options.size());
  for (const auto &[name, value] : arguments.options)
    named.push_back({name.c_str(), value.c_str()});
  std::vector<mpk_dimension> dimensions;
  dimensions.reserve(arguments.dimensions.size());
  for (const auto &[name, extent] : arguments.dimensions)
    dimensions.push_back({name.c_str(), extent});
  std::vector<mpk_tensor> constants;
  constants.reserve(arguments.constants.size());
  for (const auto &[name, array] : arguments.constants)
    constants.push_back(array.describe(name, const_cast<char *>(array.bytes.data())));
  std::optional<mpkc::Device> device = firstListed(needs.device);

  mpk_compile_options options{};
  options.path = model.c_str();
  options.weights_path = arguments.weights ? weights.c_str() : nullptr;
  options.needs_weights = needs.files.weights;
  options.device = device ? device->get() : nullptr;
  options.named = named.data();
  options.named_count = named.size();
  options.schedule_path = arguments.schedule ? arguments.schedule->c_str() : nullptr;
  options.form = needs.form;
  options.dimensions = dimensions.data();
  options.dimension_count = dimensions.size();
  options.constants = constants.data();
  options.constant_count = constants.size();
  options.inputs = needs.inputs.data();
  options.input_count = needs.inputs.size();
  options.print_ir = arguments.printsIr;
  options.observer = {showRemark, showProgress, nullptr};
  return mpkc::Source(options);
}

} // namespace mpk::cli
