#include "compiler/BuildId.h"

#include "support/Arithmetic.h"

#include <algorithm>
#include <cstring>
#include <fmt/format.h>
#include <link.h>
#include <span>

namespace mpk {
namespace {

using Segment = ElfW(Phdr);

std::string idInNotes(std::span<const unsigned char> notes, int64_t alignment) {
  ElfW(Nhdr) note{};
  while (notes.size() >= sizeof note) {
    std::memcpy(&note, notes.data(), sizeof note);
    size_t start = roundUp(int64_t(sizeof note) + note.n_namesz, alignment);
    if (start + note.n_descsz > notes.size())
      break;
    if (note.n_type == NT_GNU_BUILD_ID)
      return fmt::format("{:02x}", fmt::join(notes.subspan(start, note.n_descsz), ""));
    notes = notes.subspan(std::min(notes.size(), start + roundUp(note.n_descsz, alignment)));
  }
  return "";
}

int readIfOwn(dl_phdr_info *object, size_t /*size*/, void *result) {
  std::span<const Segment> segments(object->dlpi_phdr, object->dlpi_phnum);
  uintptr_t own = reinterpret_cast<uintptr_t>(&readIfOwn) - object->dlpi_addr;
  if (std::ranges::none_of(segments, [&](const Segment &segment) {
        return segment.p_type == PT_LOAD && own - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  auto &id = *static_cast<std::string *>(result);
  for (const Segment &segment : segments)
    if (segment.p_type == PT_NOTE && id.empty())
      id = idInNotes({reinterpret_cast<const unsigned char *>(object->dlpi_addr + segment.p_vaddr),
                      segment.p_memsz},
                     segment.p_align == 8 ? 8 : 4);
  return 1;
}

} // namespace

const std::string &buildId() {
  static const std::string id = [] {
    std::string found;
    dl_iterate_phdr(readIfOwn, &found);
    return found;
  }();
  return id;
}

} // namespace mpk
