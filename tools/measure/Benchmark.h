#ifndef MPK_TOOLS_MEASURE_BENCHMARK_H
#define MPK_TOOLS_MEASURE_BENCHMARK_H

#include "runtime/host/Engine.h"
#include "tools/measure/Baseline.h"
#include "tools/measure/Floor.h"
#include "tools/measure/Routing.h"
#include "tools/measure/Stopwatch.h"

#include <functional>

namespace mpk {

/// What each worker's tasks declare that they read of weights and caches. It is not measured.
std::vector<int64_t> scheduledBytesByWorker(const Program &program, Workload workload);

/// A model with a KV cache full of random values, ready to be timed. Times are medians after a
/// warm-up, except on a timed GPU, where one run says all and the caller's first step warms it.
/// Experts follow an ImposedRouting.
class Benchmark {
public:
  struct Times {
    /// Inside the kernel's token loop, with its scheduler. Without room for that, it is a launch's.
    double stepMicroseconds;
    /// A launch of one step.
    double launchMicroseconds;
    bool isFromLoop;
  };

  /// Without `weights`, they are random. The devices and the artifact must outlive it. So
  /// must `whole`, which is the program that the artifact was cut from, if it was.
  Benchmark(const Devices &devices, const Artifact &artifact, const WeightStore *weights,
            Workload workload, const Program *whole = nullptr);

  /// Whether the context has room to time a step inside the token loop.
  static bool hasLoop(Workload workload, const Program &program);

  /// The step's logits, from a launch of its own. Throws Failure unless they are finite.
  std::vector<float> step();
  /// Those of one sequence's last `rows` tokens, which end at the same position. It changes the
  /// cache.
  std::vector<float> stepOfRows(int64_t rows, StepKind kind);
  Times time();
  /// From the launch to the first token of a prompt that fills the context. It changes the cache.
  double timePrompt();

  struct BaselineTime {
    double microseconds;
    int64_t kernels;
  };
  /// Throws Failure unless it computes `logits`, which step() returned before any timing.
  BaselineTime timeBaseline(const std::vector<float> &logits);

  // Parts of those figures, for a timed GPU. Each is one launch.

  double timeLaunch();
  /// Those of the last launch of the step. Throws Failure unless they are finite.
  std::vector<float> readLogits() const;
  /// The engine's first `steps`, of which the second is the workload's.
  double timeLoop(int64_t steps);
  /// The step without its output head.
  double timeLayers();
  BaselineTime timeLayersAsBaseline();
  /// A step of a prompt that fills the context, with `outputs` rows for the head.
  double timeChunk(Range positions, int64_t outputs);

  /// For a kernel that traces: a step that follows others as it would in use, on each GPU.
  std::vector<Trace> trace();
  /// Of a single launch, which finds the GPU's caches empty.
  std::vector<Trace> traceFirstLaunch();
  /// The same for the last step of a prompt that fills the context.
  std::vector<Trace> tracePrompt();

private:
  /// The timed steps end with the workload's, since one position more can cost attention another
  /// split. A step comes before them, so that they are like those in the middle of a long run.
  struct Loop {
    int64_t start;
    int64_t timedSteps;

    Loop(Workload workload, const Program &program, bool isModelled);
  };

  /// Unless the routing is for such steps already.
  void route(int64_t rows, StepKind kind = StepKind::Decode);
  int64_t chunkRows() const { return std::min(workload.context, whole.options.prefillChunk); }
  void writeStep();
  void writeStepWithoutHead();
  BaselineTime timeWrittenAsBaseline();
  /// For `count` requests like this one, each with a prompt and a seed of its own.
  double timeRequests(Request request, int64_t count);
  double timeQueued(const std::function<void()> &launch);
  double typical(const std::function<double()> &sample) const {
    return typicalTime(isModelled, sample);
  }

  Workload workload;
  bool isModelled;
  Loop loop;
  Group group;
  Instance &instance = group.leader();
  Stopwatch stopwatch;
  const Program &whole;
  /// One for each rank, for steps of those rows and that kind.
  std::vector<ImposedRouting> routings;
  std::pair<int64_t, StepKind> routed = {};
};

} // namespace mpk

#endif
