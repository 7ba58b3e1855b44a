// An ONNX file as plain data. Tensors stay in the mapped file, so reading it takes time and memory
// in proportion to the graph alone.

#ifndef MPK_RUNTIME_FORMATS_ONNX_H
#define MPK_RUNTIME_FORMATS_ONNX_H

#include "runtime/formats/Shape.h"
#include "runtime/formats/WeightStore.h"

#include <array>
#include <set>
#include <variant>

namespace mpk::onnx {

struct Graph;

/// An attribute of a kind that no supported operator has.
struct Unreadable {};

/// In a function, the name of the call's attribute to use.
struct Reference {
  std::string name;
};

using Attribute =
    std::variant<Unreadable, int64_t, double, std::string, std::vector<int64_t>,
                 std::vector<double>, StoredTensor, std::shared_ptr<const Graph>, Reference>;
using Attributes = std::map<std::string, Attribute>;

struct Node {
  std::string name;
  /// Empty for ONNX's own.
  std::string domain;
  std::string op;
  std::string overload;
  /// One that is absent is named "".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

/// An extent, or the name of one. Unknown ones have the name "".
using Dimension = std::variant<int64_t, std::string>;

struct Port {
  std::string name;
  /// Empty for what is no tensor, or has a type that mpkc lacks.
  std::optional<ElementType> type;
  std::string typeName;
  std::optional<std::vector<Dimension>> shape;
};

struct Graph {
  std::vector<Node> nodes;
  std::map<std::string, StoredTensor> initializers;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// By domain.
using Opsets = std::map<std::string, int64_t>;

struct Function {
  Graph body;
  Attributes defaults;
  Opsets opsets;
};

struct Model {
  Graph graph;
  Opsets opsets;
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, Function> functions;
  /// What holds the tensors' bytes.
  std::vector<std::shared_ptr<const void>> storage;

  /// The tensors that bind by name: the main graph's initializers and Constant nodes.
  std::map<std::string, StoredTensor> weights() const;
};

bool looksLikeOnnx(const std::filesystem::path &path, std::string_view bytes);

/// `bytes` must outlive the result. External data is looked for beside `path`. Throws BadInput.
Model parseModel(std::string_view bytes, const std::filesystem::path &path);

/// The names, relative to its folder, of the files that hold its external data. None is opened.
std::set<std::string> dataFilesOf(std::string_view bytes, const std::filesystem::path &path);

/// From TensorProto.DataType.
std::optional<ElementType> elementTypeOf(int64_t code);
int64_t codeOf(ElementType type);
std::string nameOfType(int64_t code);

} // namespace mpk::onnx

#endif
