#include "runtime/vgpu/machine/Kernel.h"

#include <fmt/core.h>

namespace mpk::vgpu {

std::string Kernel::describe(const Op *op) const {
  const OpInfo &about = infoOf(op);
  std::string text = fmt::format("{} at PTX line {}", about.opcode, about.line);
  auto append = [&](const char *lead, ptx::SourceLine place) {
    if (auto file = files.find(place.file); file != files.end())
      text += fmt::format("{}{}:{}", lead, file->second, place.line);
  };
  append(", ", about.source);
  for (const ptx::SourceLine &call : about.inlinedAt)
    append(&call == about.inlinedAt.data() ? ", inlined at " : " < ", call);
  return text;
}

} // namespace mpk::vgpu
