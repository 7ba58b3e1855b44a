#include "compiler/codegen/CudaSource.h"

#include "compiler/codegen/TaskConfig.h"
#include "runtime/artifact/Artifact.h"

#include <algorithm>
#include <numeric>

namespace mpk {
namespace {

/// One case of the kernel's switch.
struct TaskInstance {
  std::string task;
  std::string members;
  std::optional<CustomFunction> function;

  auto operator<=>(const TaskInstance &) const = default;
};

std::string defineKind(size_t kind, const TaskInstance &instance, int64_t sharedBytes) {
  std::string text = fmt::format("struct Config{} {{\n{}", kind, instance.members);
  if (instance.function)
    text += fmt::format("  static MPK_DEVICE void call(const mpk_task *task) {{ {}(task); }}\n",
                        symbolOf({kind, *instance.function}));
  return text + fmt::format("}};\n"
                            "using Kind{0} = {1}<Config{0}>;\n"
                            "static_assert(Kind{0}::kSharedBytes == {2});\n\n",
                            kind, instance.task, sharedBytes);
}

int64_t mostSlotBytes(const Program &program, const std::optional<RingLayout> &ring) {
  bool hasScales = std::ranges::any_of(
      program.buffers, [](const Buffer &buffer) { return buffer.packing.has_value(); });
  return !ring ? 0 : hasScales ? ring->pitch() : ring->segmentBytes;
}

/// Parameters that are indexed at run time would otherwise be copied to a stack.
std::string_view parametersOf(const Program &program) {
  if (program.isNetwork)
    return "__grid_constant__ NetworkLaunchParams";
  if (!program.ports().empty())
    return "__grid_constant__ DecoderLaunchParams";
  return program.options.gpus > 1 ? "__grid_constant__ LaunchParams" : "LaunchParams";
}

std::string planChoiceOf(const Program &program) {
  std::string choice = "0";
  for (size_t index = 1; index < program.decodePlans().size(); ++index)
    choice = fmt::format("step.rowCount <= {} ? {} : {}", program.plans[index].rows, index, choice);
  if (program.promptPlan())
    choice = fmt::format("step.isPrompt != 0 ? {} : {}", program.plans.size() - 1, choice);
  return choice;
}

/// The text for each distinct kind.
struct Kinds {
  std::map<TaskInstance, size_t> distinct;
  std::set<std::string> headers;
  std::string definitions;
  std::string cases;
  /// For each plan, its kinds that load through the ring.
  std::map<uint32_t, std::set<size_t>> streaming;
  std::vector<CustomKind> custom;

  /// Returns the operator's case.
  uint32_t add(const CheckedPlan &plan, uint32_t index) {
    const CheckedOperator &checked = plan[index];
    Specialisation specialisation = checked.specialise();
    const auto *function = std::get_if<CustomFunction>(&specialisation.code);
    auto [known, isNew] = distinct.try_emplace(
        {specialisation.task, writeConfigMembers(checked.signature(), specialisation),
         function ? std::optional(*function) : std::nullopt},
        distinct.size());
    const auto &[instance, kind] = *known;
    if (checked.ring())
      streaming[plan.index].insert(kind);
    if (!isNew)
      return kind;
    headers.insert(specialisation.header);
    definitions += defineKind(kind, instance, checked.sharedBytes());
    cases += fmt::format("    case {0}:\n      return Kind{0}::run(context);\n", kind);
    if (function)
      custom.push_back({kind, *function, plan.index, index});
    return kind;
  }

  /// A step's first weights wait for this code, so it tests only the kinds of the step's plan.
  std::string streams() const {
    std::string text;
    for (const auto &[plan, kinds] : streaming) {
      text += fmt::format("    if (planFor(step) == {}) {{\n", plan);
      for (size_t kind : kinds)
        text += fmt::format(
            "      if (task.kind == {0})\n        tiles = Kind{0}::stream(task, step);\n", kind);
      text += "      return tiles;\n    }\n";
    }
    return text;
  }
};

constexpr std::string_view kSkeleton = R"({includes}
namespace mpk::device {{

{kinds}struct Tasks {{
  static constexpr bool kIsNetwork = {is_network};
  static constexpr U32 kPlans = {plans};
  static constexpr bool kUsesWarpgroups = {uses_warpgroups};
  using Ring = {ring};
  static_assert(Ring::kSharedBytes == {ring_bytes});
  static constexpr U32 kMostSlotBytes = {slot_bytes};

  static MPK_DEVICE U32 planFor([[maybe_unused]] const Step &step) {{ return {plan_for}; }}

  static MPK_DEVICE TileStream stream(const TaskDescriptor &task, const Step &step) {{
    TileStream tiles = {{}};
{streams}    return tiles;
  }}

  static MPK_DEVICE bool run(const TaskContext &context) {{
    switch (context.task.kind) {{
{cases}    default:
      return context.awaitInputs();
    }}
  }}
}};

extern "C" __global__ __launch_bounds__({threads}, 1) void {entry}(const {parameters} launch) {{
  runWorker<Tasks>(launch);
}}

}} // namespace mpk::device
)";

} // namespace

CudaSource generateCuda(const CheckedProgram &checked) {
  const Program &program = checked.program;
  CudaSource source;
  source.kinds.resize(program.plans.size());
  Kinds kinds;
  // The last decode plan has the shortest steps, so its kinds come first, and lie together.
  std::vector<size_t> order(program.plans.size());
  std::iota(order.begin(), order.end(), 0);
  std::reverse(order.begin(), order.begin() + std::ssize(program.decodePlans()));
  for (size_t plan : order)
    for (uint32_t index = 0; index < program.plans[plan].operators.size(); ++index)
      source.kinds[plan].push_back(kinds.add(checked.plans()[plan], index));
  source.customKinds = kinds.custom;
  source.usesWarpgroups = checked.usesWarpgroups();
  std::string includes = "#include \"runtime/device/Worker.cuh\"\n";
  for (const std::string &header : kinds.headers)
    includes += fmt::format("#include \"runtime/device/tasks/{}\"\n", header);
  const std::optional<RingLayout> &ring = checked.ring();
  source.text = "// Generated by mpkc.\n\n";
  if (program.options.gpus > 1)
    source.text += fmt::format("#define MPK_GPUS {}\n\n", program.options.gpus);
  appendCustomFunctions(source.text, source.customKinds);
  source.text += fmt::format(
      kSkeleton, fmt::arg("includes", includes), fmt::arg("kinds", kinds.definitions),
      fmt::arg("cases", kinds.cases), fmt::arg("streams", kinds.streams()),
      fmt::arg("plans", program.plans.size()), fmt::arg("plan_for", planChoiceOf(program)),
      fmt::arg("ring", ringTypeName(ring)), fmt::arg("ring_bytes", ring ? ring->sharedBytes() : 0),
      fmt::arg("slot_bytes", mostSlotBytes(program, ring)),
      fmt::arg("uses_warpgroups", source.usesWarpgroups), fmt::arg("is_network", program.isNetwork),
      fmt::arg("parameters", parametersOf(program)), fmt::arg("threads", checked.threads()),
      fmt::arg("entry", Kernel::kEntry));
  return source;
}

} // namespace mpk
