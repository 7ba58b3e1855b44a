#include "runtime/host/Mailroom.h"

#include "support/Arithmetic.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace mpk {
namespace {

using device::kTokenRingLength;
using device::SlotStatus;

constexpr int64_t kWordBits = 32;
constexpr size_t kBoardWords = sizeof(device::Board) / sizeof(uint32_t);
constexpr size_t kMailboxWords = sizeof(device::Mailbox) / sizeof(uint32_t);

template <typename T>
T acquire(T &word) {
  return std::atomic_ref(word).load(std::memory_order_acquire);
}

template <typename T>
void release(T &word, std::type_identity_t<T> value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
}

int64_t stopWordsOf(const EngineShape &shape) { return divideUp(shape.vocabulary, kWordBits); }

} // namespace

Mailroom::Mailroom(const Device &device, const EngineShape &shape)
    : shape(shape), firstEntry(kBoardWords + shape.slots * kMailboxWords),
      firstStopWord(firstEntry + shape.allEntries()),
      words(device, firstStopWord + shape.slots * stopWordsOf(shape)), posted(shape.slots) {}

device::Board &Mailroom::board() const {
  return *reinterpret_cast<device::Board *>(words.at(0, kBoardWords).data());
}

device::Mailbox &Mailroom::mailbox(size_t index) const {
  return *reinterpret_cast<device::Mailbox *>(
      words.at(kBoardWords + index * kMailboxWords, kMailboxWords).data());
}

Mailroom::Report Mailroom::collect(size_t index, std::vector<int32_t> &sequence) {
  device::Mailbox &box = mailbox(index);
  const Posted &told = *posted[index];
  // The status is read first, so that no token before an ending is missed.
  Report report{acquire(box.status), acquire(box.position)};
  while (std::ssize(sequence) < told.ringEnd) {
    uint32_t word = acquire(box.tokens[sequence.size() % kTokenRingLength]);
    if (word == 0)
      break;
    sequence.push_back(static_cast<int32_t>(word - 1));
  }
  if (std::ssize(sequence) > told.promptLength)
    report.position = std::ssize(sequence) - 1;
  if (report.status != SlotStatus::Running)
    posted[index].reset();
  return report;
}

void Mailroom::post(size_t index, const RequestSlot &slot, const Request &request,
                    std::span<const int32_t> sequence) {
  bool starts = !posted[index];
  if (starts)
    writeRequest(index, slot, request, std::ssize(sequence));
  raiseLimit(index, slot, sequence);
  if (slot.isRecalled && !std::exchange(posted[index]->isRecalled, true)) {
    release(mailbox(index).isRecalled, 1);
    hasChanges = true;
  }
  if (starts)
    release(mailbox(index).status, SlotStatus::Running);
}

void Mailroom::writeRequest(size_t index, const RequestSlot &slot, const Request &request,
                            int64_t length) {
  std::span<uint32_t> stopBits =
      words.at(firstStopWord + index * stopWordsOf(shape), stopWordsOf(shape));
  std::ranges::fill(stopBits, 0);
  for (int32_t token : request.stopTokens)
    if (token >= 0 && token < shape.vocabulary)
      stopBits[token / kWordBits] |= 1U << token % kWordBits;

  uint64_t keptBytes = (length - request.prompt.size()) * shape.vocabulary * sizeof(float);
  device::Mailbox &box = mailbox(index);
  box.position = slot.position;
  box.isRecalled = 0;
  box.request = {
      .promptLength = static_cast<uint32_t>(length),
      .promptPlanEnd = static_cast<uint32_t>(
          shape.promptRows != 0 ? std::ssize(request.prompt) - request.generatedTokens : 0),
      .positions = static_cast<uint32_t>(request.positions()),
      .arrival = static_cast<uint32_t>(slot.request),
      .hasStopTokens = !request.stopTokens.empty(),
      .keptLogits = request.keptLogits != 0 ? request.keptLogits + keptBytes : 0,
      .sampling = request.sampling};
  posted[index] = Posted{.promptLength = length, .ringEnd = slot.position};
}

void Mailroom::raiseLimit(size_t index, const RequestSlot &slot,
                          std::span<const int32_t> sequence) {
  Posted &told = *posted[index];
  // A word of the ring is free again once the kernel has passed its position.
  int64_t limit = std::min(slot.limit, slot.position + kTokenRingLength - 1);
  if (limit <= told.limit)
    return;
  int64_t begin = divideUp(told.limit, shape.pageSize);
  int64_t end = divideUp(limit, shape.pageSize);
  for (size_t group = 0; group < slot.tables.size(); ++group) {
    size_t table = firstEntry + group * shape.groupEntries() + index * shape.tableEntries;
    std::ranges::copy(std::span(slot.tables[group].pages).subspan(begin, end - begin),
                      words.at(table + begin, end - begin).begin());
  }
  device::Mailbox &box = mailbox(index);
  for (; told.ringEnd <= limit; ++told.ringEnd)
    box.tokens[told.ringEnd % kTokenRingLength] =
        told.ringEnd < told.promptLength ? sequence[told.ringEnd] + 1 : 0;
  release(box.limit, limit);
  told.limit = limit;
  hasChanges = true;
}

void Mailroom::announce(int64_t dueEndings) {
  auto due = static_cast<uint32_t>(dueEndings);
  if (!std::exchange(hasChanges, false) && due == board().dueEndings)
    return;
  release(board().dueEndings, due);
  release(board().changes, board().changes + 1);
}

void Mailroom::dismiss() {
  release(board().isDismissed, 1);
  release(board().changes, board().changes + 1);
}

bool Mailroom::isKernelRunning() const { return acquire(board().isKernelRunning) != 0; }

void Mailroom::setKernelRunning(bool isRunning) { release(board().isKernelRunning, isRunning); }

void Mailroom::reset() {
  board() = {};
  for (size_t index = 0; index < posted.size(); ++index) {
    mailbox(index).status = SlotStatus::Unused;
    posted[index].reset();
  }
}

} // namespace mpk
