#include "runtime/vgpu/decode/Forms.h"

#include "runtime/vgpu/instructions/Instructions.h"

#include <algorithm>

namespace mpk::vgpu {
namespace {

bool offers(std::string_view group, std::string_view word) {
  if (group.ends_with('?'))
    group.remove_suffix(1);
  for (size_t bar; (bar = group.find('|')) != group.npos; group.remove_prefix(bar + 1))
    if (group.substr(0, bar) == word)
      return true;
  return group == word;
}

bool keepsOrder(std::string_view word) { return word == "row" || word == "col" || parseType(word); }

} // namespace

bool Form::matches(std::string_view opcode) const {
  auto nameOf = [](std::string_view text) { return text.substr(0, text.find('.')); };
  if (!offers(nameOf(pattern), nameOf(opcode)))
    return false;

  std::vector<std::string_view> groups = splitOpcode(pattern);
  std::vector<bool> isUsed(groups.size());
  size_t firstOrdered = 0;
  for (std::string_view word : splitOpcode(opcode)) {
    size_t group = keepsOrder(word) ? firstOrdered : 0;
    while (group < groups.size() && (isUsed[group] || !offers(groups[group], word)))
      ++group;
    if (group == groups.size())
      return false;
    isUsed[group] = true;
    if (keepsOrder(word))
      firstOrdered = group + 1;
  }
  for (size_t group = 0; group < groups.size(); ++group)
    if (!isUsed[group] && !groups[group].ends_with('?'))
      return false;
  return true;
}

void Forms::add(std::string pattern, Decode decode, int since, Form::Reach reach) {
  forms.push_back({std::move(pattern), std::move(decode), since, reach});
}

const Form *Forms::find(std::string_view opcode) const {
  auto found = std::ranges::find_if(forms, [&](const Form &form) { return form.matches(opcode); });
  return found == forms.end() ? nullptr : &*found;
}

const Forms &instructionForms() {
  [[clang::no_destroy]] static const Forms all = [] {
    Forms forms;
    addAsyncCopyForms(forms);
    addAsyncProxyForms(forms);
    addAtomicForms(forms);
    addBarrierForms(forms);
    addBitForms(forms);
    addCollectiveForms(forms);
    addCompareForms(forms);
    addControlForms(forms);
    addConvertForms(forms);
    addFloatForms(forms);
    addHalfForms(forms);
    addIntegerForms(forms);
    addLoadStoreForms(forms);
    addMatrixForms(forms);
    addMbarrierForms(forms);
    addMoveForms(forms);
    addTensorCopyForms(forms);
    addWarpgroupForms(forms);
    return forms;
  }();
  return all;
}

} // namespace mpk::vgpu
