#include "tools/tokenizer/AddedTokens.h"

#include "tools/tokenizer/Unicode.h"

#include <algorithm>

namespace mpk {

using namespace unicode;

namespace {

bool touchesWord(std::string_view before, std::string_view after) {
  return (!before.empty() && isWordCharacter(lastCharacter(before).code)) ||
         (!after.empty() && isWordCharacter(firstCharacter(after).code));
}

} // namespace

void AddedTokens::add(std::string_view content, const AddedToken &token) {
  size_t node = 0;
  for (char byte : content) {
    node = trie[node].children.try_emplace(byte, trie.size()).first->second;
    if (node == trie.size())
      trie.emplace_back();
  }
  trie[node].token = token;
}

AddedTokens::Match AddedTokens::longestPrefix(std::string_view text) const {
  Match longest;
  const Node *node = &trie.front();
  for (size_t length = 1; length <= text.size(); ++length) {
    auto child = node->children.find(text[length - 1]);
    if (child == node->children.end())
      break;
    node = &trie[child->second];
    if (node->token)
      longest = {&*node->token, length};
  }
  return longest;
}

void AddedTokens::encode(std::string_view text, std::vector<int32_t> &ids,
                         const std::function<void(std::string_view)> &encodeGap) const {
  // `done` passes `at` when a token swallows white space. A token can still match in that space.
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    auto [token, length] = longestPrefix(text.substr(at));
    size_t begin = at;
    at += std::max<size_t>(length, 1);
    if (!token || token->isPassedOver ||
        (token->singleWord && touchesWord(text.substr(0, begin), text.substr(at))))
      continue;
    if (token->stripsLeft)
      begin = skipSpaceLeft(text, begin, done);
    size_t end = token->stripsRight ? skipSpaceRight(text, std::max(at, done)) : at;
    if (done < begin)
      encodeGap(text.substr(done, begin - done));
    if (begin < end)
      ids.push_back(token->id);
    done = end;
  }
  if (done < text.size())
    encodeGap(text.substr(done));
}

} // namespace mpk
