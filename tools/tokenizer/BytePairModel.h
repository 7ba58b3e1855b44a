#ifndef MPK_TOOLS_TOKENIZER_BYTEPAIRMODEL_H
#define MPK_TOOLS_TOKENIZER_BYTEPAIRMODEL_H

#include "runtime/support/Json.h"

#include <array>
#include <unordered_map>

namespace mpk {

/// The vocabulary and the merges: turns one word into ids.
class BytePairModel {
public:
  using Vocabulary = std::unordered_map<std::string, int32_t>;

  explicit BytePairModel(const JsonValue &model);

  /// Tokens are spelled as in the file.
  const Vocabulary &vocabulary() const { return idOfToken; }
  std::optional<int32_t> find(const std::string &token) const;

  /// Takes O(n log n) for a word of n bytes.
  void encode(std::string_view word, std::vector<int32_t> &ids) const;

private:
  struct Merge {
    size_t rank;
    int32_t id;
  };

  void readMerges(const JsonValue &list);
  int32_t require(const std::string &token, const JsonValue &user) const;
  const Merge *findMerge(int32_t left, int32_t right) const;
  std::vector<int32_t> idsOfBytes(std::string_view word) const;

  Vocabulary idOfToken;
  std::unordered_map<uint64_t, Merge> mergeOfPair;
  std::array<std::optional<int32_t>, 256> idOfByte;
  /// Stands for a byte that has no token. Without it, the byte is dropped.
  std::optional<int32_t> unknownId;
  bool fusesUnknown = false;
  bool prefersWholeWords = false;
};

} // namespace mpk

#endif
