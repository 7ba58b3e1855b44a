#include "compiler/SameModel.h"

#include "compiler/Compilation.h"
#include "compiler/json/GraphDifference.h"
#include "runtime/artifact/StatedSettings.h"
#include "runtime/formats/Onnx.h"
#include "support/Error.h"
#include "support/Files.h"

#include <nlohmann/json.hpp>

namespace fs = std::filesystem;

namespace mpk {
namespace {

/// Without the windows that hide nothing within the context.
JsonValue graphOf(const Compilation &compilation, int64_t context) {
  nlohmann::json graph = nlohmann::json::parse(compilation.graphJson());
  for (nlohmann::json &node : graph.at("nodes"))
    if (node.value("window", int64_t(0)) >= context)
      node.erase("window");
  return JsonValue::parse(graph.dump(), "the graph");
}

std::optional<std::string> differenceFrom(const JsonValue &graph, const Compilation &other,
                                          WeightsCount weights, int64_t context) {
  // An earlier release may have written it in other words.
  return findDifference(graphOf(Compilation::fromJson(graph, nullptr), context),
                        graphOf(other, context), weights);
}

/// Dynamic rotary is the default one up to max_position_embeddings.
void dropIdleDynamicRotary(nlohmann::json &config, int64_t context) {
  nlohmann::json longest = config.value("max_position_embeddings", nlohmann::json());
  if (!longest.is_number() || longest < context)
    return;
  for (const char *key : {"rope_parameters", "rope_scaling"})
    for (const char *type : {"rope_type", "type"})
      if (config.contains(key) && config[key].contains(type) && config[key][type] == "dynamic")
        config[key][type] = "default";
}

Compilation importConfigOf(const WeightStore &weights, int64_t context) {
  nlohmann::json config = loadStatedSettings(weights.configFile()).raw();
  dropIdleDynamicRotary(config, context);
  // The tensors tell these.
  for (const char *key : {"dtype", "torch_dtype", "architectures"})
    config.erase(key);
  JsonValue plain = JsonValue::parse(config.dump(), weights.configFile().string());
  try {
    // The file need not have the tensors that are borrowed.
    return Compilation::fromJson(plain, nullptr);
  } catch (const BadInput &) {
    // A quantization_config alone can promise more than the tensors hold.
    return Compilation::fromJson(plain, &weights);
  }
}

bool judgeConfig(const JsonValue &graph, const WeightStore &weights, int64_t context) {
  std::optional<std::string> difference;
  try {
    difference =
        differenceFrom(graph, importConfigOf(weights, context), WeightsCount::ByPacking, context);
  } catch (const BadInput &error) {
    throw BadInput("the config of these weights describes another model: {}", error.what());
  }
  if (difference)
    throw BadInput("{}, the config of these weights, describes another model: {}",
                   weights.configFile().string(), *difference);
  return true;
}

/// Empty if the graph is not for the file's inputs, as when some were fixed with --constant.
std::optional<ImportOptions> optionsThatGave(const JsonValue &graph, const onnx::Model &model) {
  if (graph.find("functions"))
    return std::nullopt;
  if (std::optional<JsonValue> context = graph.find("context_length"))
    return ImportOptions{.form = ModelForm::Decoder, .context = context->integer()};
  ImportOptions options{.form = ModelForm::Network};
  for (const JsonValue &input : graph.at("inputs").elements()) {
    Shape &shape = options.bindings.shapes[input.at("name").string()];
    for (const JsonValue &extent : input.at("shape").elements())
      shape.push_back(extent.integer(0));
  }
  size_t matched = 0;
  for (const onnx::Port &input : model.graph.inputs) {
    if (options.bindings.shapes.contains(input.name))
      ++matched;
    else if (!model.graph.initializers.contains(input.name))
      return std::nullopt;
  }
  return matched == options.bindings.shapes.size() ? std::optional(options) : std::nullopt;
}

bool judgeOnnx(const JsonValue &graph, const WeightStore &weights, int64_t context) {
  std::optional<ImportOptions> options = optionsThatGave(graph, *weights.onnxModel());
  if (!options)
    return false;
  const fs::path &file = weights.mainFile();
  std::optional<std::string> difference;
  try {
    difference =
        differenceFrom(graph, Compilation::fromOnnx(MappedFile(file).bytes(), file, *options),
                       WeightsCount::ByName, context);
  } catch (const BadInput &error) {
    difference = error.what();
  }
  if (difference)
    throw BadInput("{}: its graph or its constants differ from those that the model was compiled "
                   "from, so compile this file: {}",
                   file.string(), *difference);
  return true;
}

} // namespace

bool judgeGraph(const JsonValue &graph, const WeightStore &weights, int64_t context) {
  return weights.onnxModel() ? judgeOnnx(graph, weights, context)
                             : judgeConfig(graph, weights, context);
}

} // namespace mpk
