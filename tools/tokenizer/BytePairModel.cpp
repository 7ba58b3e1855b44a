#include "tools/tokenizer/BytePairModel.h"

#include "support/Error.h"
#include "tools/tokenizer/ByteAlphabet.h"
#include "tools/tokenizer/Fields.h"
#include "tools/tokenizer/Unicode.h"

#include <algorithm>
#include <fmt/core.h>
#include <queue>
#include <utility>

namespace mpk {
namespace {

uint64_t pairKey(int32_t left, int32_t right) { return uint64_t(left) << 32 | uint32_t(right); }

void refuseUnsupportedOptions(const JsonValue &model) {
  if (model.find("type"))
    supportedChoice(model, "type", {"BPE"});
  if (auto dropout = model.find("dropout"); dropout && dropout->number() != 0)
    dropout->refuse("dropout is not supported; set it to null");
  for (std::string_view key : {"continuing_subword_prefix", "end_of_word_suffix"})
    if (auto affix = model.find(key); affix && !affix->string().empty())
      affix->refuse(fmt::format("{} is not supported; it must be empty", affix->excerpt()));
}

/// A merge is `["a", "b"]` or, in older files, `"a b"`.
std::pair<std::string, std::string> readPair(const JsonValue &merge) {
  if (merge.isString()) {
    const std::string &text = merge.string();
    if (size_t space = text.find(' '); std::ranges::count(text, ' ') == 1)
      return {text.substr(0, space), text.substr(space + 1)};
  } else if (std::vector<JsonValue> parts = merge.elements(); parts.size() == 2) {
    return {parts[0].string(), parts[1].string()};
  }
  merge.refuse(fmt::format("expected two tokens, found {}", merge.excerpt()));
}

} // namespace

BytePairModel::BytePairModel(const JsonValue &model) {
  refuseUnsupportedOptions(model);
  for (const auto &[token, id] : model.at("vocab").members())
    idOfToken.emplace(token, readTokenId(id));
  readMerges(model.at("merges"));

  if (readFlag(model, "byte_fallback"))
    for (size_t byte = 0; byte < idOfByte.size(); ++byte)
      idOfByte[byte] = find(fallbackToken(byte));
  if (std::optional<JsonValue> token = model.find("unk_token")) {
    unknownId = find(token->string());
    if (!unknownId)
      placeOfMissingUnknown = token->place();
  }
  fusesUnknown = readFlag(model, "fuse_unk");
  prefersWholeWords = readFlag(model, "ignore_merges");
}

void BytePairModel::readMerges(const JsonValue &list) {
  size_t rank = 0;
  for (const JsonValue &merge : list.elements()) {
    if (merge.isString() && merge.string().starts_with("#version"))
      continue;
    auto [left, right] = readPair(merge);
    int32_t leftId = require(left, merge);
    int32_t rightId = require(right, merge);
    mergeOfPair[pairKey(leftId, rightId)] = {rank++, require(left + right, merge)};
  }
}

std::optional<int32_t> BytePairModel::find(const std::string &token) const {
  auto found = idOfToken.find(token);
  return found == idOfToken.end() ? std::nullopt : std::optional(found->second);
}

int32_t BytePairModel::require(const std::string &token, const JsonValue &user) const {
  if (std::optional<int32_t> id = find(token))
    return *id;
  user.refuse(fmt::format("the token {} is not in the vocabulary", quoteJson(token)));
}

const BytePairModel::Merge *BytePairModel::findMerge(int32_t left, int32_t right) const {
  auto found = mergeOfPair.find(pairKey(left, right));
  return found == mergeOfPair.end() ? nullptr : &found->second;
}

bool BytePairModel::appendBytes(std::string_view character, std::vector<int32_t> &ids) const {
  if (!std::ranges::all_of(character, [&](uint8_t byte) { return idOfByte[byte].has_value(); }))
    return false;
  for (char byte : character)
    ids.push_back(*idOfByte[static_cast<uint8_t>(byte)]);
  return true;
}

std::vector<int32_t> BytePairModel::idsOfCharacters(std::string_view word) const {
  std::vector<int32_t> ids;
  // As in `tokenizers`, an unknown token waits for the next known character, so bytes overtake it.
  bool owesUnknown = false;
  auto settleUnknown = [&] {
    if (std::exchange(owesUnknown, false))
      ids.push_back(*unknownId);
  };
  while (!word.empty()) {
    std::string character(word.substr(0, unicode::firstCharacter(word).length));
    word.remove_prefix(character.size());
    if (std::optional<int32_t> id = find(character)) {
      settleUnknown();
      ids.push_back(*id);
    } else if (!appendBytes(character, ids)) {
      if (placeOfMissingUnknown)
        throw BadInput("{}: this token is not in the vocabulary, and the character {} needs it",
                       *placeOfMissingUnknown, quoteJson(character));
      if (!fusesUnknown)
        settleUnknown();
      owesUnknown = unknownId.has_value();
    }
  }
  settleUnknown();
  return ids;
}

void BytePairModel::encode(std::string_view word, std::vector<int32_t> &ids) const {
  if (auto whole = prefersWholeWords ? find(std::string(word)) : std::nullopt)
    return ids.push_back(*whole);

  // The symbols form a linked list between two ends that merge with nothing.
  constexpr int32_t kNoToken = -1;
  struct Symbol {
    int32_t id;
    size_t previous, next;
  };
  std::vector<Symbol> symbols = {{kNoToken, 0, 1}};
  auto append = [&](int32_t id) {
    symbols.push_back({id, symbols.size() - 1, symbols.size() + 1});
  };
  std::ranges::for_each(idsOfCharacters(word), append);
  size_t end = symbols.size();
  append(kNoToken);

  // Lowest rank first, then leftmost. An entry is stale once either of its symbols has changed.
  using RankAndPosition = std::pair<size_t, size_t>;
  std::priority_queue<RankAndPosition, std::vector<RankAndPosition>, std::greater<>> queue;
  auto mergeAt = [&](size_t at) { return findMerge(symbols[at].id, symbols[symbols[at].next].id); };
  auto offer = [&](size_t at) {
    if (const Merge *merge = mergeAt(at))
      queue.emplace(merge->rank, at);
  };
  for (size_t at = 1; at < end; ++at)
    offer(at);

  while (!queue.empty()) {
    auto [rank, at] = queue.top();
    queue.pop();
    const Merge *merge = mergeAt(at);
    if (!merge || merge->rank != rank)
      continue;
    Symbol &left = symbols[at];
    Symbol &right = symbols[left.next];
    left.id = merge->id;
    left.next = right.next;
    right.id = kNoToken;
    symbols[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }
  for (size_t at = 1; at < end; at = symbols[at].next)
    ids.push_back(symbols[at].id);
}

} // namespace mpk
