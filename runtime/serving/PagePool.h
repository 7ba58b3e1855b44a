#ifndef MPK_RUNTIME_SERVING_PAGEPOOL_H
#define MPK_RUNTIME_SERVING_PAGEPOOL_H

#include <cstdint>
#include <span>
#include <vector>

namespace mpk {

/// The pages of one cache group that no request holds.
class PagePool {
public:
  /// A fresh pool hands them out in this order.
  explicit PagePool(std::span<const uint32_t> pages)
      : free(pages.rbegin(), pages.rend()), total(std::ssize(pages)) {}

  int64_t size() const { return total; }
  int64_t freePages() const { return std::ssize(free); }

  /// A page must be free.
  uint32_t take() {
    uint32_t page = free.back();
    free.pop_back();
    return page;
  }
  void giveBack(uint32_t page) { free.push_back(page); }

private:
  std::vector<uint32_t> free;
  int64_t total;
};

} // namespace mpk

#endif
