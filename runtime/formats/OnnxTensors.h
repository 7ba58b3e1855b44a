#ifndef MPK_RUNTIME_FORMATS_ONNXTENSORS_H
#define MPK_RUNTIME_FORMATS_ONNXTENSORS_H

#include "runtime/formats/OnnxFields.h"
#include "runtime/formats/WeightStore.h"
#include "support/Files.h"

#include <set>

namespace mpk::onnx {

/// Finds the bytes of the tensors in one ONNX file: in place, in lists of numbers, or in files
/// beside it.
class TensorReader {
public:
  /// With `dataFiles`, the names of the files beside it go there, and none is opened.
  TensorReader(const std::filesystem::path &path, std::set<std::string> *dataFiles)
      : path(path), dataFiles(dataFiles) {}

  /// A TensorProto and its name.
  std::pair<std::string, StoredTensor> read(Fields fields);

  /// What holds the bytes that are not in place.
  std::vector<std::shared_ptr<const void>> storage;

private:
  using Entries = std::map<std::string, std::string>;

  std::string_view keep(ElementType type, const std::vector<int64_t> &integers,
                        const std::vector<double> &reals);
  void findExternal(const std::string &name, StoredTensor &tensor, Entries &entries,
                    int64_t needed);

  const std::filesystem::path &path;
  std::set<std::string> *dataFiles;
  std::map<std::string, std::shared_ptr<MappedFile>> externalFiles;
};

} // namespace mpk::onnx

#endif
