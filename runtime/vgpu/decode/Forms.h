#ifndef MPK_RUNTIME_VGPU_DECODE_FORMS_H
#define MPK_RUNTIME_VGPU_DECODE_FORMS_H

#include "runtime/vgpu/decode/Emitter.h"

namespace mpk::vgpu {

using Decode = std::function<void(Emitter &)>;

/// A family of opcodes and how to decode them.
///
/// The pattern lists the name and the modifiers, with `|` between alternatives and `?` after what
/// is optional: "add.rn|rz?.ftz?.f32". Modifiers may come in any order, except types and layouts.
struct Form {
  /// Specific targets have a suffix, as sm_90a has.
  enum Reach { AllTargets, SpecificTargets, ThatTargetAlone };

  std::string pattern;
  Decode decode;
  /// The first architecture that has it.
  int since = 0;
  Reach reach = AllTargets;

  bool matches(std::string_view opcode) const;
};

class Forms {
public:
  void add(std::string pattern, Decode decode, int since = 0, Form::Reach reach = Form::AllTargets);
  /// The first form that matches.
  const Form *find(std::string_view opcode) const;
  const std::vector<Form> &all() const { return forms; }

private:
  std::vector<Form> forms;
};

/// Everything that the virtual GPU executes.
const Forms &instructionForms();

} // namespace mpk::vgpu

#endif
