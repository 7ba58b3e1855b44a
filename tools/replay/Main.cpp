// mpk-replay keeps the kernel of a step that a card has timed, and models it again later.

#include "runtime/host/Engine.h"
#include "support/Files.h"
#include "tools/replay/Recorder.h"
#include "tools/replay/Replay.h"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

namespace mpk::replay {
namespace {

/// So many steps of the token loop, of which the second attends to `context` positions.
Launch recordLoop(const Artifact &artifact, int64_t batch, int64_t context, int64_t steps) {
  auto run = [&](const Gpu &gpu) {
    Devices devices(std::span(&gpu, 1));
    Group group(devices, artifact, nullptr,
                {.positions = context,
                 .sequences = batch,
                 .makeWeight = [](const Device &device, const Buffer &weight) {
                   return DeviceMemory(device, weight.bytes());
                 }});
    // Sines and cosines would be most of the file.
    const Instance &instance = group.leader();
    for (size_t index = 0; index < instance.placements().size(); ++index)
      if (const Placement &place = instance.placements()[index];
          artifact.program.buffers[index].kind == BufferKind::Rotary)
        instance.device().call("clearing memory", &Driver::memsetD8Async, place.address, 0,
                               place.bytes, instance.device().stream());
    Engine engine(group, {.maxBatch = batch});
    for (int64_t sequence = 0; sequence < batch; ++sequence)
      engine.submit({.prompt = std::vector<int32_t>(context - 1),
                     .maxTokens = steps,
                     .cachedTokens = context - 2,
                     .generatedTokens = 1});
    engine.drain();
  };
  return recordLaunch(artifact.program.options.target, sizeof(device::DecoderLaunchParams), run);
}

void record(const std::string &path, int64_t batch, int64_t context, const std::string &output) {
  std::optional<Artifact> artifact = decodeArtifact(readFile(path), path).runnable;
  if (!artifact)
    throw BadInput("{} is from another build of mpkc; record it with that build", path);
  const Program &program = artifact->program;
  auto routes = [](const Operator &op) { return op.kind.starts_with("expert"); };
  if (program.isNetwork || program.options.gpus > 1 ||
      std::ranges::any_of(program.mainPlan().operators, routes))
    throw BadInput("{} is not a dense decoder for one GPU; a recording holds no weights", path);
  writeFile(output, Recording{recordLoop(*artifact, batch, context, 1),
                              recordLoop(*artifact, batch, context, 2)}
                        .serialise());
}

int run(int argc, char **argv) {
  CLI::App app("Keeps the kernel of a decode step, and models its time again later.");
  app.require_subcommand(1);
  std::string input;
  std::string output;
  std::string target = "h100";
  int64_t batch = 1;
  int64_t context = 0;

  CLI::App *recording = app.add_subcommand("record", "Keep an artifact's kernel and tables");
  recording->add_option("ARTIFACT", input)->required();
  recording->add_option("--batch", batch)->check(CLI::Range(1, 64));
  recording->add_option("--context", context)->required()->check(CLI::Range(2, INT32_MAX));
  recording->add_option("-o,--output", output)->required();
  recording->callback([&] { record(input, batch, context, output); });

  CLI::App *timing = app.add_subcommand("time", "Print the step's modelled microseconds");
  timing->add_option("RECORDING", input)->required();
  timing->add_option("--target", target);
  timing->callback([&] {
    fmt::print("{:.1f}\n", stepMicroseconds(Recording::parse(readFile(input), input),
                                            Gpu::makeTimed(findTarget(target))));
  });
  CLI11_PARSE(app, argc, argv);
  return 0;
}

} // namespace
} // namespace mpk::replay

int main(int argc, char **argv) {
  try {
    return mpk::replay::run(argc, argv);
  } catch (const std::exception &error) {
    fmt::print(stderr, "mpk-replay: {}\n", error.what());
    return dynamic_cast<const mpk::BadInput *>(&error) ? 2 : 1;
  }
}
