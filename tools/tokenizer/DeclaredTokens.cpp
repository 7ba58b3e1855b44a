#include "tools/tokenizer/DeclaredTokens.h"

#include "tools/tokenizer/Fields.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <fmt/core.h>
#include <map>
#include <set>
#include <unordered_map>

namespace mpk {
namespace {

constexpr std::array<std::string_view, 7> kRoles = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

DeclaredToken readToken(const JsonValue &entry, bool isSpecial) {
  if (entry.isString())
    return {entry, entry.string()};
  isSpecial |= readFlag(entry, "special");
  return {entry,
          entry.at("content").string(),
          isSpecial,
          readFlag(entry, "normalized", !isSpecial),
          readFlag(entry, "single_word"),
          readFlag(entry, "lstrip"),
          readFlag(entry, "rstrip")};
}

/// Those with a role in the usual order, then a model's own, then the list of further ones.
std::vector<DeclaredToken> readSpecialTokens(const TokenSources &sources) {
  std::map<std::string, JsonValue> settings;
  for (const JsonValue &file : {sources.defaults, sources.config, sources.specialTokensMap})
    for (const auto &[key, value] : file.members())
      settings.insert_or_assign(key, value);
  std::erase_if(settings, [](const auto &setting) { return setting.second.isNull(); });

  std::vector<DeclaredToken> tokens;
  auto add = [&](const JsonValue &entry) { tokens.push_back(readToken(entry, true)); };
  for (std::string_view role : kRoles)
    if (auto setting = settings.extract(std::string(role)))
      add(setting.mapped());
  // Flags such as add_bos_token have this ending too.
  for (const auto &[key, value] : settings)
    if (key.ends_with("_token") &&
        (value.isString() || (value.isObject() && value.find("content"))))
      add(value);
  if (auto own = settings.find("model_specific_special_tokens"); own != settings.end())
    for (const auto &[name, entry] : own->second.members())
      add(entry);
  for (const char *key : {"extra_special_tokens", "additional_special_tokens"}) {
    auto further = settings.find(key);
    if (further == settings.end())
      continue;
    size_t before = tokens.size();
    if (further->second.isObject())
      for (const auto &[name, entry] : further->second.members())
        add(entry);
    else
      std::ranges::for_each(further->second.elements(), add);
    // The second key is the older name of the first.
    if (tokens.size() != before)
      break;
  }
  return tokens;
}

std::map<int32_t, DeclaredToken> readListOfConfig(const JsonValue &config) {
  std::map<int32_t, DeclaredToken> tokens;
  if (std::optional<JsonValue> list = config.find("added_tokens_decoder"))
    for (const auto &[key, entry] : list->members()) {
      int32_t id = 0;
      auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
      if (error != std::errc() || end != key.data() + key.size())
        entry.refuse("expected a token's id as the key");
      tokens.emplace(id, readToken(entry, false));
    }
  return tokens;
}

class TokenList {
public:
  /// False if the token was listed before. It then keeps its place, and its flags if `keepsFlags`.
  bool add(DeclaredToken token, bool keepsFlags) {
    if (token.content.empty())
      return true;
    auto [place, isNew] = places.emplace(token.content, tokens.size());
    if (isNew) {
      tokens.push_back(std::move(token));
    } else if (!keepsFlags) {
      token.isSpecial |= tokens[place->second].isSpecial;
      tokens[place->second] = std::move(token);
    }
    return isNew;
  }

  std::vector<DeclaredToken> tokens;

private:
  std::unordered_map<std::string, size_t> places;
};

} // namespace

std::vector<DeclaredToken> readDeclaredTokens(const TokenSources &sources) {
  TokenList list;
  if (std::optional<JsonValue> own = sources.tokenizer.find("added_tokens"))
    for (const JsonValue &entry : own->elements())
      if (!list.add(readToken(entry, false), /*keepsFlags=*/true))
        entry.refuse(fmt::format("the token {} is added twice", entry.at("content").excerpt()));

  std::vector<DeclaredToken> specials = readSpecialTokens(sources);
  std::set<std::string_view> isSpecial;
  for (const DeclaredToken &token : specials)
    isSpecial.insert(token.content);
  for (auto &[id, token] : readListOfConfig(sources.config)) {
    token.isSpecial |= isSpecial.contains(token.content);
    list.add(std::move(token), /*keepsFlags=*/false);
  }

  std::map<int32_t, DeclaredToken> older;
  for (const auto &[content, id] : sources.addedTokens.members())
    older.emplace(readTokenId(id), DeclaredToken{id, content, isSpecial.contains(content),
                                                 !isSpecial.contains(content)});
  for (auto &[id, token] : older)
    list.add(std::move(token), /*keepsFlags=*/true);
  for (const DeclaredToken &token : specials)
    list.add(token, /*keepsFlags=*/true);
  return std::move(list.tokens);
}

} // namespace mpk
