#ifndef MPK_TOOLS_TOKENIZER_BYTEPAIRMODEL_H
#define MPK_TOOLS_TOKENIZER_BYTEPAIRMODEL_H

#include "support/Json.h"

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

  /// `word` is spelled as the vocabulary is. Takes O(n log n) for n bytes.
  void encode(std::string_view word, std::vector<int32_t> &ids) const;

private:
  struct Merge {
    size_t rank;
    int32_t id;
  };

  void readMerges(const JsonValue &list);
  int32_t require(const std::string &token, const JsonValue &user) const;
  const Merge *findMerge(int32_t left, int32_t right) const;
  /// False, with nothing appended, unless each of the bytes has a token.
  bool appendBytes(std::string_view character, std::vector<int32_t> &ids) const;
  std::vector<int32_t> idsOfCharacters(std::string_view word) const;

  Vocabulary idOfToken;
  std::unordered_map<uint64_t, Merge> mergeOfPair;
  /// Filled only with `byte_fallback`.
  std::array<std::optional<int32_t>, 256> idOfByte;
  /// Stands for a character that has no tokens. Without it, the character is dropped.
  std::optional<int32_t> unknownId;
  /// A file may name an unknown token that it lacks. That is a fault only once a text needs it.
  std::optional<std::string> placeOfMissingUnknown;
  bool fusesUnknown = false;
  bool prefersWholeWords = false;
};

} // namespace mpk

#endif
