#ifndef MPK_RUNTIME_PROGRAM_COMPILEOPTIONS_H
#define MPK_RUNTIME_PROGRAM_COMPILEOPTIONS_H

#include "runtime/program/Target.h"
#include "runtime/program/Tuning.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk {

/// How a network computes products of float32 tensors.
enum class Matmul { F32, Tf32 };

/// All that decides an artifact besides its graph.
struct CompileOptions {
  Target target = builtInTargets().front();
  /// Zero stands for every SM of the target.
  int64_t workers = 0;
  int64_t maxRows = 64;
  /// Zero stands for the model's.
  int64_t maxContext = 0;
  int64_t pageSize = 16;
  bool precise = false;
  Tuning tuning = {};
  /// The requests that `mpkc run` serves at once. The code is the same for any number.
  int64_t maxBatch = 1;
  /// Linear tasks take weights with any strides and alignment.
  bool stridedWeights = false;
  /// The step's result is the output head's input, and no token is chosen.
  bool hiddenStates = false;
  /// What the products' matrices are rounded to as they are loaded.
  std::optional<quant::Code> quantize = std::nullopt;
  /// Each runs the same program, on its own share of the weights.
  int64_t gpus = 1;
  /// A network's. `precise` decides a decoder's products.
  Matmul matmul = Matmul::F32;

  bool operator==(const CompileOptions &) const = default;

  /// Does what --matmul asks for. A decoder has float32 accuracy only if it is precise throughout.
  void chooseMatmul(Matmul chosen, bool isNetwork);

  /// The same with no zeros, and checked.
  CompileOptions resolved(int64_t modelContext) const;
  /// Throws BadInput, naming the flag, if a value is out of range.
  void check() const;
};

// These throw BadInput, naming the flag.
quant::Code parseQuantize(std::string_view name);
Matmul parseMatmul(std::string_view name);
void checkMatmul(Matmul matmul, bool precise);
void checkGpuCount(int64_t gpus);

std::string_view toString(Matmul matmul);

CompileOptions readCompileOptions(const JsonValue &description);
nlohmann::json toJson(const CompileOptions &options);

} // namespace mpk

#endif
