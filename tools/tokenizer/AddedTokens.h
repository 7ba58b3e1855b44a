#ifndef MPK_TOOLS_TOKENIZER_ADDEDTOKENS_H
#define MPK_TOOLS_TOKENIZER_ADDEDTOKENS_H

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace mpk {

struct AddedToken {
  int32_t id;
  /// It does not match next to a word character.
  bool singleWord;
  /// It swallows the white space on that side.
  bool stripsLeft, stripsRight;
  /// It stays part of the text around it, and hides the tokens within it.
  bool isPassedOver;
};

/// Tokens that are found in the text as they stand, before it is cut into words.
class AddedTokens {
public:
  void add(std::string_view content, const AddedToken &token);

  /// Appends the id of each leftmost, longest match, and calls `encodeGap` in its turn for the text
  /// around them.
  void encode(std::string_view text, std::vector<int32_t> &ids,
              const std::function<void(std::string_view)> &encodeGap) const;

private:
  struct Node {
    std::map<char, size_t> children;
    std::optional<AddedToken> token;
  };
  struct Match {
    const AddedToken *token = nullptr;
    size_t length = 0;
  };

  Match longestPrefix(std::string_view text) const;

  std::vector<Node> trie = {Node()};
};

} // namespace mpk

#endif
