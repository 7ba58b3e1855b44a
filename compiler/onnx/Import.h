#ifndef MPK_COMPILER_ONNX_IMPORT_H
#define MPK_COMPILER_ONNX_IMPORT_H

#include "compiler/onnx/Builder.h"
#include "runtime/formats/Onnx.h"

namespace mpk::onnx {

/// A graph of ONNX operators, from an ONNX file or a JSON graph.
struct Source {
  /// Its scalars and short lists of integers are constants, and its other tensors weights.
  /// Tensors that `replacements` has, with the same name, type and shape, get their values there.
  static Source ofFile(std::string_view bytes, const std::filesystem::path &path,
                       const WeightStore *replacements = nullptr);

  Model model;
  /// The tensors that bind by name. Other initializers become part of the graph.
  std::map<std::string, StoredTensor> weights;
  std::string origin;
  /// What the file calls its list of nodes.
  std::string nodesKey = "graph.node";
  /// By output, if they are not those of their tensors.
  std::vector<std::string> outputNames = {};
  /// The weights whose values an import has read, and so may have compiled in.
  mutable std::set<std::string> weightsRead = {};
};

/// Throws BadInput with every operator and type that is not supported, or for a graph beyond the
/// limits. The functions below rely on it.
void checkSupport(const Source &source);

/// The value of each output. Throws BadInput with the place in the file.
std::vector<Value> importGraph(Builder &builder, const Source &source,
                               const std::map<std::string, Value> &inputs);

/// Makes them the outputs of the builder's graph, with their own types.
void addOutputs(Builder &builder, const Source &source, const std::vector<Value> &values);

} // namespace mpk::onnx

#endif
