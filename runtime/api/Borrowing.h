#ifndef MPK_RUNTIME_API_BORROWING_H
#define MPK_RUNTIME_API_BORROWING_H

#include "runtime/api/Tensor.h"
#include "runtime/host/Instance.h"

namespace mpk::api {

/// The tensor that a caller lends for a weight. Several weights may be parts of one.
struct LentForm {
  /// Lasts as long as the program.
  const std::string *name;
  Shape shape;
};

/// None for a weight that can only be loaded.
std::optional<LentForm> lentFormOf(const Program &program, uint32_t buffer);

/// The names of the tensors that would hold several of the program's weights.
std::set<std::string> fusedNamesOf(const Artifact &artifact);

/// The names under which tensors can be lent to a model.
class WeightNames {
public:
  WeightNames() = default;
  explicit WeightNames(const Artifact &artifact);

  /// The one that `name` is or stands for. Null if the model has no use for such a tensor.
  const std::string *find(const std::string &name) const;

private:
  Aliases aliases;
  std::set<std::string> names;
  std::map<std::string, std::string> byCommonName;
};

/// Checks a caller's weights and caches against a program, and places them.
class Borrowing {
public:
  /// `windows` gets what must last as long as the placements are used.
  Borrowing(const Device &device, const Artifact &artifact, std::vector<BorrowedMemory> &windows)
      : device(device), program(artifact.program), manifest(artifact.manifest), windows(windows) {}

  /// Those that are not given are left out.
  void addWeights(std::span<const mpk_tensor> weights);
  /// Returns the pages of each cache group.
  std::vector<int64_t> addCaches(std::span<const mpk_tensor> caches);

  /// By buffer.
  std::map<uint32_t, Placement> placements;

private:
  void add(uint32_t buffer, const Tensor &tensor, std::array<int64_t, 2> innerStride);

  const Device &device;
  const Program &program;
  const Manifest &manifest;
  std::vector<BorrowedMemory> &windows;
};

} // namespace mpk::api

#endif
