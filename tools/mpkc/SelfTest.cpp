#include "tools/mpkc/SelfTest.h"

#include "runtime/host/Generate.h"
#include "tools/measure/CapturedGraph.h"

#include <algorithm>
#include <cmath>

namespace mpk::cli {
namespace {

constexpr double kPreciseBound = 1e-4;
/// For a case that does not say how far off transformers' own bfloat16 run is.
constexpr double kUnmeasuredBound = 0.025;
/// The second shows that a replay reads its lists again, and finds the counters in order.
constexpr size_t kReplays = 2;

/// Rows are compared for as long as both runs had the same tokens before them.
std::string compareRuns(const GenerationResult &generated, const std::vector<float> &stepped,
                        const std::vector<int32_t> &expected, bool isPrecise) {
  if (generated.tokens.size() != expected.size())
    return fmt::format("it made {} tokens of {}", generated.tokens.size(), expected.size());
  size_t vocabulary = stepped.size() / expected.size();
  for (size_t i = 0; i < expected.size(); ++i) {
    auto row = std::span(generated.logits.values).subspan(i * vocabulary, vocabulary);
    if (!std::ranges::equal(row, std::span(stepped).subspan(i * vocabulary, vocabulary)))
      return fmt::format("the logits of token {} depend on how rows are cut into steps", i);
    if (generated.tokens[i] != std::ranges::max_element(row) - row.begin())
      return fmt::format("token {} is not the one with the greatest logit", i);
    if (generated.tokens[i] != expected[i])
      return isPrecise ? fmt::format("token {} is not the reference's", i) : "";
  }
  return "";
}

/// A caller's decode step of one sequence, in a CUDA graph. Each replay finds new lists.
class CapturedStep {
public:
  explicit CapturedStep(Instance &instance)
      : lists(instance.device(), sizeof(Lists)), graph(instance.device(), [&] {
          instance.launch(parametersFor(instance), instance.device().stream());
        }) {}

  void prepare(int32_t token, size_t position) const {
    Lists contents{token, {0, 1}, static_cast<int32_t>(position + 1)};
    lists.write(0, &contents, sizeof contents);
  }
  void replay() const { graph.launch(); }

private:
  struct Lists {
    int32_t token;
    int32_t queryStarts[2];
    int32_t length;
  };

  device::DecoderLaunchParams parametersFor(const Instance &instance) const {
    auto listAt = [&](size_t offset) -> device::List {
      return {lists.address() + offset, sizeof(int32_t)};
    };
    device::DecoderLaunchParams launch = instance.launchParams();
    launch.source = device::StepSource::Caller;
    device::CallerStep &step = launch.caller;
    step.tokenLimit = instance.program().tokenLimit();
    step.positionLimit = instance.positions();
    step.tokens = listAt(offsetof(Lists, token));
    step.queryStarts = listAt(offsetof(Lists, queryStarts));
    step.lengths = listAt(offsetof(Lists, length));
    step.rows = step.sequences = step.outputs = 1;
    step.tableWidth = step.tableEntries = instance.pages().size();
    return launch;
  }

  DeviceMemory lists;
  CapturedGraph graph;
};

/// Takes the last tokens of a sequence that `group` has scored once more, as a serving engine
/// would.
void compareReplays(const Group &group, std::span<const int32_t> sequence,
                    std::span<const float> stepped, SelfTestResult &result) {
  size_t vocabulary = group.leader().program().logitsWidth();
  std::deque<CapturedStep> steps;
  for (Instance *instance : group.ranks())
    steps.emplace_back(*instance);
  for (size_t left = std::min(kReplays, stepped.size() / vocabulary); left > 0; --left) {
    size_t position = sequence.size() - left;
    for (const CapturedStep &step : steps)
      step.prepare(sequence[position], position);
    std::ranges::for_each(steps, &CapturedStep::replay);
    group.finish();
    if (!std::ranges::equal(group.leader().readLogits(1),
                            stepped.last(left * vocabulary).first(vocabulary))) {
      result.problem = fmt::format(
          "the logits at position {} differ when a CUDA graph replays the step", position);
      return;
    }
    ++result.replays;
  }
}

} // namespace

std::vector<int32_t> idsOf(const JsonValue &list) {
  std::vector<int32_t> ids;
  for (const JsonValue &id : list.elements())
    ids.push_back(static_cast<int32_t>(id.integer(0, INT32_MAX)));
  return ids;
}

double relativeError(std::span<const float> found, std::span<const float> expected) {
  if (found.size() != expected.size())
    return INFINITY;
  double difference = 0;
  double total = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    difference += std::pow(double(found[i]) - expected[i], 2);
    total += std::pow(expected[i], 2);
  }
  return std::sqrt(difference / total);
}

SelfTestResult selfTest(const Devices &devices, const Artifact &artifact,
                        const std::filesystem::path &folder) {
  JsonValue expected = JsonValue::load(folder / "expected.json");
  std::vector<int32_t> tokens = idsOf(expected.at("tokens"));
  Request request{.prompt = idsOf(expected.at("prompt")), .maxTokens = std::ssize(tokens)};
  request.check(artifact.program);
  std::vector<int32_t> sequence = request.prompt;
  sequence.insert(sequence.end(), tokens.begin(), tokens.end() - 1);

  // An instance each, so that neither run can lean on the other's cache.
  WeightStore weights = WeightStore::open(folder);
  Group stepping(devices, artifact, &weights, {.positions = request.positions()});
  size_t chunk = artifact.program.options.maxRows;
  std::vector<float> stepped = stepping.score(request.prompt, 0, chunk, StepKind::Prompt);
  stepped.erase(stepped.begin(), stepped.end() - artifact.program.logitsWidth());
  std::vector<float> decoded = stepping.score(std::span(sequence).subspan(request.prompt.size()),
                                              std::ssize(request.prompt), chunk);
  stepped.insert(stepped.end(), decoded.begin(), decoded.end());
  Group generating(devices, artifact, &weights, {.positions = request.positions()});
  GenerationResult generated = generate(generating, request);

  bool isPrecise = artifact.program.options.precise;
  std::optional<JsonValue> bf16Error = expected.find("bf16_error");
  double defaultBound = bf16Error ? bf16Error->number() : kUnmeasuredBound;
  SelfTestResult result{relativeError(stepped, readNpy(folder / "logits.npy").values),
                        isPrecise ? kPreciseBound : defaultBound, ""};
  result.problem = result.error <= result.bound ? compareRuns(generated, stepped, tokens, isPrecise)
                                                : "the logits are too far from the reference";
  if (result.problem.empty())
    compareReplays(stepping, sequence, decoded, result);
  return result;
}

} // namespace mpk::cli
