#include "runtime/program/CompileOptions.h"

#include "runtime/device/Abi.h"
#include "runtime/support/Error.h"

#include <nlohmann/json.hpp>

namespace mpk {
namespace {

/// Beyond this, float32 no longer holds every position.
constexpr int64_t kLongestContext = 1 << 24;
constexpr int64_t kLargestPage = 1 << 16;

void checkRange(std::string_view flag, int64_t value, int64_t most) {
  if (value < 1 || value > most)
    throw BadInput("{} is {}; expected 1 to {}", flag, value, most);
}

} // namespace

void CompileOptions::chooseMatmul(Matmul chosen, bool isNetwork) {
  precise = chosen == Matmul::F32 && (precise || !isNetwork);
  if (isNetwork)
    matmul = chosen;
}

CompileOptions CompileOptions::resolved(int64_t modelContext) const {
  CompileOptions options = *this;
  if (workers == 0)
    options.workers = target.smCount;
  if (maxContext == 0)
    options.maxContext = modelContext;
  options.check();
  return options;
}

void CompileOptions::check() const {
  target.check();
  if (workers < 1 || workers > target.smCount)
    throw BadInput("--workers is {}, but each needs an SM of its own; {} takes 1 to {}", workers,
                   target.name, target.smCount);
  checkRange("--max-rows", maxRows, device::kMaxRows);
  checkRange("--max-batch", maxBatch, maxRows);
  checkRange("--max-context", maxContext, kLongestContext);
  checkRange("--page-size", pageSize, kLargestPage);
  checkGpuCount(gpus);
  checkMatmul(matmul, precise);
}

void checkMatmul(Matmul matmul, bool precise) {
  if (precise && matmul != Matmul::F32)
    throw BadInput("--precise keeps float32 accuracy, and --matmul {} gives it up; leave one out",
                   toString(matmul));
}

void checkGpuCount(int64_t gpus) { checkRange("--tensor-parallel", gpus, device::kMaxGpus); }

quant::Code parseQuantize(std::string_view name) {
  if (std::optional<quant::Code> code = quant::parseCode(name))
    return *code;
  throw BadInput("--quantize is '{}'; expected int8, int4 or fp8", name);
}

std::string_view toString(Matmul matmul) { return matmul == Matmul::F32 ? "f32" : "tf32"; }

Matmul parseMatmul(std::string_view name) {
  for (Matmul matmul : {Matmul::F32, Matmul::Tf32})
    if (name == toString(matmul))
      return matmul;
  throw BadInput("--matmul is '{}'{}; expected f32 or tf32", name,
                 name == "f16" || name == "bf16" ? ", which is not supported yet" : "");
}

CompileOptions readCompileOptions(const JsonValue &description) {
  std::optional<JsonValue> tuning = description.find("tuning");
  std::optional<JsonValue> maxBatch = description.find("max_batch");
  std::optional<JsonValue> quantize = description.find("quantize");
  std::optional<JsonValue> gpus = description.find("tensor_parallel");
  std::optional<JsonValue> matmul = description.find("matmul");
  auto flag = [&](std::string_view key) {
    std::optional<JsonValue> value = description.find(key);
    return value && value->boolean();
  };
  return {.target = readTarget(description.at("target")),
          .workers = description.at("workers").integer(),
          .maxRows = description.at("max_rows").integer(),
          .maxContext = description.at("max_context").integer(),
          .pageSize = description.at("page_size").integer(),
          .precise = description.at("precise").boolean(),
          .tuning = tuning ? readChoices(*tuning) : Tuning(),
          .maxBatch = maxBatch ? maxBatch->integer() : 1,
          .stridedWeights = flag("strided_weights"),
          .hiddenStates = flag("hidden_states"),
          .quantize = quantize ? std::optional(parseQuantize(quantize->string())) : std::nullopt,
          .gpus = gpus ? gpus->integer() : 1,
          .matmul = matmul ? parseMatmul(matmul->string()) : Matmul::F32};
}

nlohmann::json toJson(const CompileOptions &options) {
  return {{"target", toJson(options.target)},
          {"workers", options.workers},
          {"max_rows", options.maxRows},
          {"max_context", options.maxContext},
          {"page_size", options.pageSize},
          {"precise", options.precise},
          {"tuning", options.tuning.choices()},
          {"max_batch", options.maxBatch},
          {"strided_weights", options.stridedWeights},
          {"hidden_states", options.hiddenStates},
          {"tensor_parallel", options.gpus},
          {"matmul", toString(options.matmul)},
          {"quantize",
           options.quantize ? nlohmann::json(toString(*options.quantize)) : nlohmann::json()}};
}

} // namespace mpk
