#include "runtime/verify/WriterMap.h"

#include <algorithm>

namespace mpk::verify {
namespace {

constexpr size_t kMaxRememberedWriters = 1 << 20;

std::vector<int64_t> findEdges(const Zone &zone) {
  std::vector<int64_t> edges;
  edges.reserve(2 * zone.pieces());
  for (const Footprint &footprint : zone.footprints)
    for (int64_t piece = 0; piece < footprint.pieces; ++piece) {
      edges.push_back(footprint.begin + piece * footprint.stride);
      edges.push_back(edges.back() + footprint.size);
    }
  std::ranges::sort(edges);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

} // namespace

WriterMap::WriterMap(const Zone &zone) : edges(findEdges(zone)) {
  auto cellAt = [&](int64_t address) -> uint32_t {
    return std::ranges::lower_bound(edges, address) - edges.begin();
  };
  for (const Footprint &footprint : zone.footprints) {
    Cover &cover = covers.emplace_back();
    cover.runs.resize(footprint.pieces);
    int64_t address = footprint.begin;
    for (CellRun &run : cover.runs) {
      run = {cellAt(address), cellAt(address + footprint.size)};
      cover.cells += run.end - run.begin;
      address += footprint.stride;
    }
  }
  clear();
}

void WriterMap::clear() {
  writes.assign(1, Write());
  lastWrite.assign(edges.size(), 0);
  searches = 0;
  forgetWriters();
}

void WriterMap::forgetWriters() {
  for (Cover &cover : covers)
    cover.writers = std::vector<Writer>();
  rememberedWriters = 0;
}

void WriterMap::record(const Access &write) {
  const std::vector<CellRun> &runs = covers[write.footprint].runs;
  auto index = static_cast<uint32_t>(writes.size());
  for (CellRun run : runs)
    std::fill(lastWrite.begin() + run.begin, lastWrite.begin() + run.end, index);
  writes.push_back({&write, {runs.front().begin, runs.back().end}, 0});
}

std::span<const WriterMap::Writer> WriterMap::writersOf(uint32_t footprint) {
  Cover &cover = covers[footprint];
  if (!isCurrent(cover))
    search(cover);
  cover.writesSeen = writes.size();
  return cover.writers;
}

/// May say no when unsure, and does when a new search would be cheaper than finding out.
bool WriterMap::isCurrent(const Cover &cover) const {
  if (cover.writers.empty() || writes.size() - cover.writesSeen > cover.cells)
    return false;
  return std::none_of(writes.begin() + cover.writesSeen, writes.end(), [&](const Write &write) {
    return write.span.begin < cover.runs.back().end && cover.runs.front().begin < write.span.end;
  });
}

void WriterMap::search(Cover &cover) {
  if (rememberedWriters > kMaxRememberedWriters + covers.size())
    forgetWriters();
  rememberedWriters -= cover.writers.capacity();
  cover.writers.clear();
  uint32_t thisSearch = ++searches;
  for (CellRun run : cover.runs)
    for (uint32_t cell = run.begin; cell < run.end; ++cell)
      if (Write &write = writes[lastWrite[cell]]; write.lastSearch != thisSearch) {
        write.lastSearch = thisSearch;
        cover.writers.push_back({write.access, cell});
      }
  rememberedWriters += cover.writers.capacity();
}

AddressRange WriterMap::overlap(uint32_t footprint, const Writer &writer) const {
  const CellRun &run =
      *std::ranges::upper_bound(covers[footprint].runs, writer.cell, {}, &CellRun::end);
  uint32_t end = writer.cell;
  while (end < run.end && lastWrite[end] == lastWrite[writer.cell])
    ++end;
  return {edges[writer.cell], edges[end]};
}

} // namespace mpk::verify
