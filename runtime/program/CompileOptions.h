#ifndef MPK_RUNTIME_PROGRAM_COMPILEOPTIONS_H
#define MPK_RUNTIME_PROGRAM_COMPILEOPTIONS_H

#include "runtime/program/Target.h"
#include "runtime/program/Tuning.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk {

/// How a network computes products of float32 tensors.
enum class Matmul { F32, Tf32 };

/// A member for each row of CompileOptions.def.
struct CompileOptions {
#define MPK_OPTION(Type, member, byDefault, ...) Type member = byDefault;
#include "runtime/program/CompileOptions.def"

  bool operator==(const CompileOptions &) const = default;

  /// The same with no zeros, and checked.
  CompileOptions resolved(int64_t modelContext) const;
  /// Throws BadInput, naming the flag, if a value is out of range.
  void check() const;
};

std::string_view toString(Matmul matmul);
/// Throws BadInput if `matmul` does not go with --precise.
void requireFloat32(Matmul matmul);

/// An option that is absent has its default.
CompileOptions readCompileOptions(const JsonValue &description);
nlohmann::json toJson(const CompileOptions &options);

} // namespace mpk

#endif
