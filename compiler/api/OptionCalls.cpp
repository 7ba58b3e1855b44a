#include "mpk/compiler.h"
#include "runtime/api/Calls.h"
#include "runtime/program/OptionTable.h"

namespace mpk::api {
namespace {

mpk_option_kind kindOf(const Option &option) {
  switch (option.kind) {
  case OptionKind::Flag:
    return MPK_FLAG;
  case OptionKind::Count:
    return MPK_COUNT;
  case OptionKind::Word:
    return MPK_WORD;
  case OptionKind::File:
    break;
  }
  return MPK_FILE;
}

} // namespace

extern "C" {

mpk_status mpk_option_get_info(size_t index, mpk_option_info *info) {
  return guarded([&] {
    if (index >= allOptions().size())
      throw BadInput("the index is {}; there are {} options", index, allOptions().size());
    const Option &option = allOptions()[index];
    fillInfo(info, {0, option.name, kindOf(option), option.placeholder, option.help},
             "mpk_option_info");
  });
}

size_t mpk_option_count() { return allOptions().size(); }

mpk_status mpk_option_check(const mpk_option *option) {
  return guarded([&] {
    const Option &row = findOption(&required(required(option, "option").name, "name"));
    if (const char *value = &required(option->value, "value"); row.kind != OptionKind::File)
      GivenOptions().set(row, value);
  });
}

} // extern "C"

} // namespace mpk::api
