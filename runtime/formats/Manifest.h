#ifndef MPK_RUNTIME_FORMATS_MANIFEST_H
#define MPK_RUNTIME_FORMATS_MANIFEST_H

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace mpk {

class JsonValue;

/// From a part of a tensor's name to the part that it stands for. One that starts with a dot may
/// lie anywhere in a name, and any other only at its start.
using Aliases = std::map<std::string, std::string>;

/// Equal for all the names of one tensor.
std::string commonName(const Aliases &aliases, std::string name);

/// How checkpoints name their tensors and settings. The runtime knows no model family, so the
/// compiler stores this in each artifact. In JSON, each member has its name in snake case.
struct Manifest {
  /// A value that a config states, and that the nodes of a graph must have too.
  struct Setting {
    /// A JSON pointer into a node.
    std::string node;
    /// JSON pointers to its spellings. A family reads only one, so one that agrees is enough.
    std::vector<std::string> config;
    /// If some node has this member, the value may have been folded into that. It may be empty.
    std::string unless;
  };

  Aliases aliases;
  /// Tensors that hold several weights, rows after rows: from a part of such a tensor's name to the
  /// parts that the weights have in its place.
  std::map<std::string, std::vector<std::string>> fusions;
  /// How the names end of stored tensors that have no part in the result.
  std::vector<std::string> leftovers;
  /// The first parts of output heads' common names. The first head is the one that can be tied.
  std::vector<std::string> heads;
  /// Parts of the names of tensors that change the result wherever they lie.
  std::vector<std::string> adapters;
  /// Parts of names that mark the first layer of a checkpoint.
  std::vector<std::string> firstLayers;
  std::vector<Setting> settings;

  /// Adds the entries of a JSON object, in which every member is optional. Throws BadInput.
  void add(const JsonValue &json);
  std::string toJson() const;

  /// An underscore before the name's last part makes no difference.
  bool isLeftover(std::string_view name) const;
};

} // namespace mpk

#endif
