#ifndef MPK_COMPILER_DECODER_ROLES_H
#define MPK_COMPILER_DECODER_ROLES_H

#include "compiler/onnx/Import.h"

namespace mpk::decoder {

/// What each input of a graph is taken for.
struct Roles {
  std::string tokens;
  /// These two are empty if the graph lacks them.
  std::string mask;
  std::string positions;
  std::vector<std::string> pasts;
  /// One of the two that gets zeros instead, to show what it does.
  std::string zeroed = {};

  /// Whether the input has a name that exporters give only to this.
  bool isMaskByName() const;
  bool arePositionsByName() const;
  /// Whether its name speaks for positions, or no name says anything.
  bool mayBePositionsByName() const;
};

bool isPast(const onnx::Port &port);

/// Every way to assign the inputs that their names allow, the likeliest first. Throws BadInput if
/// there is none.
std::vector<Roles> candidateRoles(const onnx::Source &source);

/// Whether a name speaks of something that is neither a mask nor positions, such as token types.
bool namesAnotherRole(std::string_view name);

/// Whether a name has a lower-case word, in any case.
bool mentions(std::string_view name, std::string_view word);

} // namespace mpk::decoder

#endif
