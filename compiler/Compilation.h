#ifndef MPK_COMPILER_COMPILATION_H
#define MPK_COMPILER_COMPILATION_H

#include "compiler/Bindings.h"
#include "runtime/artifact/Artifact.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/verify/Verifier.h"

namespace mpk {

/// One model on its way to an artifact. Its whole state is an MLIR module, so it can be printed
/// at any stage and taken up again.
class Compilation {
public:
  /// A checkpoint's config or a JSON graph. `weights` may be null.
  static Compilation fromJson(const JsonValue &json, const WeightStore *weights,
                              const ImportOptions &options = {});
  /// External data is looked for beside `path`. Values that are compiled in are those of `weights`,
  /// where it has them.
  static Compilation fromOnnx(std::string_view bytes, const std::filesystem::path &path,
                              const ImportOptions &options, const WeightStore *weights = nullptr);
  /// A module with a graph, a task.program, or one of each.
  static Compilation fromIr(std::string_view text, const std::string &origin);

  Compilation(Compilation &&) noexcept;
  Compilation &operator=(Compilation &&) noexcept;
  ~Compilation();

  /// Empty unless it comes from an ONNX file.
  const Provenance &provenance() const;

  // These throw BadInput if there is no graph.
  std::string graphJson() const;
  std::string graphIr() const;
  /// 1 for a network.
  int64_t modelContext() const;

  /// Throws BadInput unless the graph can be cut into tasks for these options.
  void checkSupport(const CompileOptions &options) const;

  bool isNetwork() const;
  bool isLowered() const;
  /// With `printsIr`, the module goes to standard error after each pass.
  void lower(const CompileOptions &options, bool printsIr = false);
  /// The program of a lowered network, if all its products ran on the tiled product task.
  Program withoutLinears() const;

  // These need it lowered. Those that generate code verify first, and throw Failure if unsafe.
  /// `program` must compute the same graph: it is this one with another schedule.
  void replaceProgram(const Program &program);
  std::string taskIr() const;
  const Program &program() const;
  Finding verify() const;
  std::string cuda() const;
  Artifact build() const;

private:
  struct State;

  Compilation();

  std::unique_ptr<State> state;
};

} // namespace mpk

#endif
