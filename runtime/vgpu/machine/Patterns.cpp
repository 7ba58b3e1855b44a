#include "runtime/vgpu/machine/Patterns.h"

#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/machine/AddressSpace.h"

#include <cstring>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>

namespace mpk::vgpu {
namespace {

/// Large, because a process has only some 65,000 mappings.
constexpr U64 kTileBytes = 8 * Patterns::kLongest;

[[noreturn]] void refuse() {
  throw Fault(CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map a pattern: {}", std::strerror(errno));
}

} // namespace

Patterns::~Patterns() {
  for (const auto &[pattern, file] : files)
    close(file);
}

int Patterns::fileOf(const std::string &period) {
  if (auto found = files.find(period); found != files.end())
    return found->second;
  std::string tile = period;
  while (tile.size() < kTileBytes)
    tile += tile;
  int file = memfd_create("pattern", MFD_CLOEXEC);
  if (file < 0)
    refuse();
  if (std::cmp_not_equal(write(file, tile.data(), tile.size()), tile.size())) {
    close(file);
    refuse();
  }
  return files[period] = file;
}

void Patterns::fill(const Storage &range, U64 offset, std::span<const std::byte> pattern) {
  std::string period(pattern.size(), '\0');
  copyFlipped(reinterpret_cast<std::byte *>(period.data()), pattern.data(), pattern.size(),
              range.flip);
  std::byte *base = range.data - offset;
  U64 page = sysconf(_SC_PAGESIZE);
  U64 end = offset + range.size;
  U64 pagesBegin = std::min(roundUp(offset, page), end);
  U64 pagesEnd = std::max(end / page * page, pagesBegin);
  for (auto [from, to] : {std::pair(offset, pagesBegin), std::pair(pagesEnd, end)})
    for (U64 at = from; at < to; ++at)
      base[at] = std::byte(period[at % period.size()]);

  std::lock_guard lock(mutex);
  for (U64 at = pagesBegin, next = 0; at < pagesEnd; at = next) {
    next = std::min(roundUp(at + 1, kTileBytes), pagesEnd);
    if (mmap(base + at, next - at, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             fileOf(period), off_t(at % kTileBytes)) == MAP_FAILED)
      refuse();
  }
  mapped.emplace_back(base + pagesBegin, base + pagesEnd);
}

void Patterns::forget(const Storage &mapping) {
  std::lock_guard lock(mutex);
  std::erase_if(mapped, [&](std::span<std::byte> pages) {
    return U64(pages.data()) - U64(mapping.data) <= mapping.size;
  });
}

void Patterns::trim() {
  std::lock_guard lock(mutex);
  for (std::span<std::byte> pages : mapped)
    madvise(pages.data(), pages.size(), MADV_DONTNEED);
}

} // namespace mpk::vgpu
