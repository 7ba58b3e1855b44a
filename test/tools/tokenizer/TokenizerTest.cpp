#include "tools/tokenizer/Tokenizer.h"

#include "support/Files.h"
#include "support/Json.h"
#include "test/support/TestSupport.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <map>

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

namespace mpk {
namespace {

using Fields = std::map<std::string, std::string>;
using Ids = std::vector<int32_t>;

// Ġ spells a space, Ã© the bytes of é, and âĤ¬ those of the euro sign.
enum : int32_t { A, B, C, Space, One, E, C3, A9, E2, X82, XAC, Ab, Bc, Aa, SpaceA, Ones, Cab, New };
constexpr const char *kVocabulary = R"({"a":0, "b":1, "c":2, "Ġ":3, "1":4, "e":5, "Ã":6, "©":7,
  "â":8, "Ĥ":9, "¬":10, "ab":11, "bc":12, "aa":13, "Ġa":14, "11":15, "cab":16})";
constexpr const char *kBytesOnly =
    R"({"type":"ByteLevel", "add_prefix_space":false, "use_regex":false})";

std::string object(const Fields &defaults, Fields fields) {
  fields.insert(defaults.begin(), defaults.end());
  std::vector<std::string> members;
  for (const auto &[key, value] : fields)
    members.push_back(quoteJson(key) + ":" + value);
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

Fields withModel(const Fields &changes) {
  return {{"model", object({{"type", R"("BPE")"},
                            {"vocab", kVocabulary},
                            {"merges", R"(["b c", "a b", "a a", "Ġ a", "1 1"])"}},
                           changes)}};
}

Fields withSteps(std::string_view first, std::string_view second = kBytesOnly) {
  return {{"pre_tokenizer",
           fmt::format(R"({{"type":"Sequence", "pretokenizers":[{}, {}]}})", first, second)}};
}

Fields withRegex(std::string_view regex) {
  return withSteps(fmt::format(
      R"({{"type":"Split", "behavior":"Isolated", "pattern":{{"Regex":{}}}}})", quoteJson(regex)));
}

std::string addedToken(std::string_view content, const Fields &flags = {}) {
  return object({{"content", quoteJson(content)}, {"normalized", "false"}}, flags);
}

Fields withAdded(const std::vector<std::string> &tokens, Fields others = {}) {
  others["added_tokens"] = fmt::format("[{}]", fmt::join(tokens, ","));
  return others;
}

const Fields kNfc = {{"normalizer", R"({"type":"NFC"})"}};

Tokenizer load(const Fields &changes = {}) {
  Fields defaults = withModel({});
  defaults["pre_tokenizer"] = R"({"type":"ByteLevel", "add_prefix_space":false})";
  defaults["decoder"] = R"({"type":"ByteLevel"})";
  test::ScratchFolder folder;
  writeFile(folder / "tokenizer.json", object(defaults, changes));
  return Tokenizer::load(folder / "tokenizer.json");
}

namespace piece {
enum : int32_t { Unknown, Mark, A, B, MarkA, Marks, Newline, E2, X82, XAC };
} // namespace piece

/// Llama 2's pipeline, with tokens for only four bytes.
Tokenizer loadPieces(Fields changes = {}) {
  Fields llama = withModel({{"vocab", R"({"<unk>":0, "▁":1, "a":2, "b":3, "▁a":4, "▁▁":5,
                               "<0x0A>":6, "<0xE2>":7, "<0x82>":8, "<0xAC>":9})"},
                            {"merges", R"(["▁ a", "▁ ▁"])"},
                            {"unk_token", R"("<unk>")"},
                            {"fuse_unk", "true"},
                            {"byte_fallback", "true"}});
  llama["pre_tokenizer"] =
      R"({"type":"Metaspace", "replacement":"▁", "prepend_scheme":"first", "split":false})";
  llama["decoder"] = R"({"type":"Sequence", "decoders":[
    {"type":"Replace", "pattern":{"String":"▁"}, "content":" "}, {"type":"ByteFallback"},
    {"type":"Fuse"}, {"type":"Strip", "content":" ", "start":1, "stop":0}]})";
  changes.merge(llama);
  return load(changes);
}

std::string metaspace(const Fields &options) {
  return object({{"type", R"("Metaspace")"}, {"replacement", R"("▁")"}}, options);
}

std::string refusalOf(const Fields &changes) {
  return test::refusal([&] { load(changes); });
}

TEST(Tokenizer, MergesByRankThenFromTheLeft) {
  Tokenizer tokenizer = load();
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre(A, Bc));
  EXPECT_THAT(tokenizer.encode("aaa"), ElementsAre(Aa, A));
  EXPECT_THAT(tokenizer.encode("ab a"), ElementsAre(Ab, SpaceA));
  EXPECT_THAT(tokenizer.encode(""), IsEmpty());
}

TEST(Tokenizer, PassesOverTheTruncationAndPaddingThatItWasSavedWith) {
  Tokenizer tokenizer = load({{"truncation", R"({"max_length":1})"}, {"padding", "{}"}});
  EXPECT_THAT(tokenizer.encode("abc"), ElementsAre(A, Bc));
}

TEST(Tokenizer, ReadsBothSpellingsOfMerges) {
  for (const char *merges : {R"([["a","b"], ["c","ab"]])", R"(["#version: 0.2", "a b", "c ab"])"})
    EXPECT_THAT(load(withModel({{"merges", merges}})).encode("cabc"), ElementsAre(Cab, C));
}

TEST(Tokenizer, IgnoresMergesForAWholeWord) {
  EXPECT_THAT(load().encode("cab"), ElementsAre(C, Ab));
  Tokenizer tokenizer = load(withModel({{"ignore_merges", "true"}}));
  EXPECT_THAT(tokenizer.encode("cab"), ElementsAre(Cab));
  EXPECT_THAT(tokenizer.encode("cabe"), ElementsAre(C, Ab, E));
}

TEST(Tokenizer, DropsOrReplacesBytesWithoutAToken) {
  EXPECT_THAT(load().encode("azzb"), ElementsAre(Ab));
  EXPECT_THAT(load(withModel({{"unk_token", R"("e")"}})).encode("azzb"), ElementsAre(A, E, E, B));
  EXPECT_THAT(load(withModel({{"unk_token", R"("e")"}, {"fuse_unk", "true"}})).encode("azzb"),
              ElementsAre(A, E, B));
}

TEST(Tokenizer, FallsBackToBytesAndThenToTheUnknownToken) {
  EXPECT_THAT(loadPieces().encode("a€b"),
              ElementsAre(piece::MarkA, piece::E2, piece::X82, piece::XAC, piece::B));
  EXPECT_THAT(loadPieces().encode("aé₭b"), ElementsAre(piece::MarkA, piece::Unknown, piece::B));
}

TEST(Tokenizer, MissesTheUnknownTokenOnlyWhenATextNeedsIt) {
  Tokenizer tokenizer = load(withModel({{"unk_token", R"("<unk>")"}}));
  EXPECT_THAT(tokenizer.encode("ab"), ElementsAre(Ab));
  EXPECT_THAT(test::refusal([&] { tokenizer.encode("z"); }), HasSubstr("model.unk_token"));
}

TEST(Tokenizer, ReadsTheOldSpellingOfMetaspace) {
  auto encode = [](const char *addsPrefix) {
    return loadPieces({{"pre_tokenizer", metaspace({{"add_prefix_space", addsPrefix}})}})
        .encode("a  b");
  };
  EXPECT_THAT(encode("true"), ElementsAre(piece::MarkA, piece::Mark, piece::Mark, piece::B));
  EXPECT_THAT(encode("false"), ElementsAre(piece::A, piece::Mark, piece::Mark, piece::B));
}

TEST(Tokenizer, CutsWordsBeforeMerging) {
  EXPECT_THAT(load(withSteps(R"({"type":"Digits", "individual_digits":true})")).encode("11"),
              ElementsAre(One, One));
  EXPECT_THAT(load(withRegex(R"(\p{N}{1,3})")).encode("11111"), ElementsAre(Ones, One, Ones));
  EXPECT_THAT(
      load({{"pre_tokenizer", R"({"type":"ByteLevel", "add_prefix_space":true})"}}).encode("a"),
      ElementsAre(SpaceA));
}

TEST(Tokenizer, MongolianVowelSeparatorIsNotWhiteSpace) {
  Tokenizer tokenizer = load(withRegex(R"(\s)"));
  EXPECT_THAT(tokenizer.encode("a\u180Eb"), ElementsAre(Ab));
  EXPECT_THAT(tokenizer.encode("a\u3000b"), ElementsAre(A, B));
}

TEST(Tokenizer, Normalizes) {
  EXPECT_THAT(load().encode("e\u0301"), ElementsAre(E));
  EXPECT_THAT(load(kNfc).encode("e\u0301"), ElementsAre(C3, A9));
  EXPECT_THAT(load({{"normalizer", R"({"type":"NFKC"})"}}).encode("\u2460"), ElementsAre(One));
}

TEST(Tokenizer, FindsTheLongestAddedToken) {
  Tokenizer tokenizer = load(withAdded({addedToken("<a"), addedToken("cab"), addedToken("<a>")}));
  EXPECT_THAT(tokenizer.encode("a<a><abcab"), ElementsAre(A, New + 1, New, B, Cab));
  EXPECT_EQ(tokenizer.decode(Ids{A, New + 1}), "a<a>");
}

TEST(Tokenizer, ObeysTheFlagsOfAddedTokens) {
  auto encode = [](const char *flag, std::string_view text) {
    return load(withAdded({addedToken("é", {{flag, "true"}})}, kNfc)).encode(text);
  };
  EXPECT_THAT(encode("lstrip", "b  é b"), ElementsAre(B, New, Space, B));
  EXPECT_THAT(encode("rstrip", "b é  b"), ElementsAre(B, Space, New, B));
  EXPECT_THAT(encode("single_word", "éb é"), ElementsAre(C3, A9, B, Space, New));
  EXPECT_THAT(encode("normalized", "e\u0301"), ElementsAre(New));
  EXPECT_THAT(encode("special", "e\u0301"), ElementsAre(C3, A9));
}

TEST(Tokenizer, AppliesTheTemplate) {
  Tokenizer tokenizer = load({{"post_processor", R"({"type":"TemplateProcessing",
    "single":[{"SpecialToken":{"id":"<s>"}}, {"Sequence":{"id":"A"}}, {"SpecialToken":{"id":"</s>"}}],
    "special_tokens":{"<s>":{"ids":[70, 71]}, "</s>":{"ids":[72]}}})"}});
  EXPECT_THAT(tokenizer.encode("ab"), ElementsAre(70, 71, Ab, 72));
  EXPECT_THAT(tokenizer.encode(""), ElementsAre(70, 71, 72));
}

TEST(Tokenizer, RefusesInvalidUtf8) {
  Tokenizer tokenizer = load();
  for (const char *text :
       {"ab\xFF", "ab\x80", "ab\xE2\x82", "ab\xC0\xAF", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80"})
    EXPECT_THAT(test::refusal([&] { tokenizer.encode(text); }),
                testing::ContainsRegex("not valid UTF-8.*offset 2"));
}

TEST(Tokenizer, RefusesUnsupportedPartsByName) {
  std::pair<Fields, const char *> cases[] = {
      {withModel({{"type", R"("Unigram")"}}), R"(model.type: "Unigram" is not supported)"},
      {withModel({{"dropout", "0.1"}}), "model.dropout"},
      {withModel({{"end_of_word_suffix", R"("</w>")"}}), "model.end_of_word_suffix"},
      {withModel({{"continuing_subword_prefix", R"("##")"}}), "model.continuing_subword_prefix"},
      {{{"normalizer", R"({"type":"Precompiled"})"}}, R"(normalizer.type: "Precompiled")"},
      {withSteps(R"({"type":"UnicodeScripts"})"), R"(pretokenizers[0].type: "UnicodeScripts")"},
      {withSteps(R"({"type":"Split", "pattern":{"String":"a"}, "behavior":"Other"})"),
       R"(behavior: "Other")"},
      {withSteps(metaspace({{"prepend_scheme", R"("last")"}})), R"(prepend_scheme: "last")"},
      {{{"decoder", R"({"type":"Sequence", "decoders":[{"type":"Fuse"}, {"type":"Replace"}]})"}},
       R"(decoders[1].type: "Replace" is not supported after Fuse)"},
      {{{"post_processor", R"({"type":"RobertaProcessing"})"}}, "RobertaProcessing"},
      {{{"decoder", R"({"type":"WordPiece"})"}}, R"(decoder.type: "WordPiece")"},
      {{{"decoder", "null"}}, "decoder: expected a decoder"}};
  for (const auto &[changes, message] : cases)
    EXPECT_THAT(refusalOf(changes), HasSubstr(message));
}

TEST(Tokenizer, RefusesPatternsThatAreUnboundedOrDependOnOnigurumasVersion) {
  for (const char *construct : {R"(\g)", R"(\K)", R"(\R)", R"(\X)", "[:punct:]"})
    EXPECT_THAT(refusalOf(withRegex(fmt::format(R"(\\{})", construct))),
                HasSubstr(fmt::format("pattern: `{}` is not supported", construct)));
  EXPECT_THAT(refusalOf(withRegex("(?Ii)[a-z]")), HasSubstr("undefined group option"));
  EXPECT_THAT(load(withRegex(R"(\\K|b)")).encode("ab"), ElementsAre(A, B));
}

TEST(Tokenizer, RefusesDamagedFiles) {
  std::pair<Fields, const char *> cases[] = {
      {withModel({{"merges", R"(["a z"])"}}), R"(merges[0]: the token "z" is not in the)"},
      {withModel({{"merges", R"(["b a"])"}}), R"(the token "ba" is not in the)"},
      {withModel({{"merges", R"(["a b c"])"}}), "expected two tokens"},
      {withSteps(metaspace({{"replacement", R"("ab")"}})), "replacement: expected one character"},
      {withSteps(metaspace({{"add_prefix_space", "false"}, {"prepend_scheme", R"("first")"}})),
       "add_prefix_space: false contradicts"},
      {withAdded({addedToken(" ", {{"normalized", "true"}})},
                 {{"normalizer", R"({"type":"Strip", "strip_left":true, "strip_right":true})"}}),
       "added_tokens[0].content: the normalizer leaves nothing"},
      {withModel({{"vocab", R"({"a":-1})"}}), "model.vocab.a: expected an integer from 0"},
      {withModel({{"vocab", R"({"a":0, "b":0})"}, {"merges", "[]"}}), "two tokens have the id 0"},
      {withAdded({addedToken("x"), addedToken("x")}), "added twice"},
      {withRegex("(a"), "not a valid regular expression"},
      {withRegex(R"(\p{Klingon})"), "invalid character property name {Klingon}"},
      {withRegex(std::string(4000, '(') + std::string(4000, ')')), "parse depth limit"},
      {{{"post_processor", R"({"type":"TemplateProcessing", "single":[]})"}}, "sequence A once"}};
  for (const auto &[changes, message] : cases)
    EXPECT_THAT(refusalOf(changes), HasSubstr(message));
}

// Quadratic work on any of these would take minutes.
TEST(Tokenizer, EncodesLongRuns) {
  constexpr size_t kRepeats = 300'000;
  Tokenizer tokenizer = load(withAdded({addedToken("\t", {{"rstrip", "true"}})}, kNfc));
  std::pair<const char *, size_t> unitAndTokens[] = {
      {"aa", kRepeats}, {" ", kRepeats}, {" a", kRepeats}, {"\u0301\u0323", 0}, {"\t", kRepeats}};
  for (auto [unit, tokens] : unitAndTokens) {
    std::string text;
    for (size_t i = 0; i < kRepeats; ++i)
      text += unit;
    EXPECT_EQ(tokenizer.encode(text).size(), tokens);
  }
}

TEST(TextStream, YieldsWholeCharacters) {
  TextStream stream(load());
  EXPECT_EQ(stream.push(SpaceA), " a");
  EXPECT_EQ(stream.push(E2), "");
  EXPECT_EQ(stream.push(X82), "");
  EXPECT_EQ(stream.push(9999), "");
  EXPECT_EQ(stream.push(-1), "");
  EXPECT_EQ(stream.push(XAC), "€");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, ReplacesBrokenCharacters) {
  Tokenizer tokenizer = load();
  TextStream stream(tokenizer);
  EXPECT_EQ(stream.push(A9), "\uFFFD");
  EXPECT_EQ(stream.push(E2), "");
  EXPECT_EQ(stream.push(X82), "");
  EXPECT_EQ(stream.push(A), "\uFFFDa");
  EXPECT_EQ(stream.push(C3), "");
  EXPECT_EQ(stream.finish(), "\uFFFD");
  EXPECT_EQ(stream.push(B), "b");
  EXPECT_EQ(tokenizer.decode(Ids{A9, E2, X82, A, C3}), "\uFFFD\uFFFDa\uFFFD");
}

TEST(TextStream, KeepsTheSpaceThatFollowsAPrompt) {
  for (const Tokenizer &tokenizer : {loadPieces(), loadPieces({{"decoder", metaspace({})}})}) {
    TextStream stream(tokenizer, Ids{piece::B});
    EXPECT_EQ(stream.push(piece::MarkA), " a");
    EXPECT_EQ(stream.finish(), "");
    EXPECT_EQ(stream.push(piece::MarkA), "a");
    EXPECT_EQ(stream.push(piece::MarkA), " a");
    EXPECT_EQ(tokenizer.decode(Ids{piece::MarkA}, Ids{piece::B}), " a");
    EXPECT_EQ(tokenizer.decode(Ids{piece::MarkA}), "a");
  }
}

TEST(TextStream, HoldsBackARunOfByteTokensButNotThatOfThePrompt) {
  TextStream stream(loadPieces(), Ids{piece::A, piece::Newline});
  for (int32_t id : {piece::E2, piece::X82, piece::XAC})
    EXPECT_EQ(stream.push(id), "");
  EXPECT_EQ(stream.push(piece::MarkA), "€ a");
  EXPECT_EQ(stream.push(piece::Newline), "");
  EXPECT_EQ(stream.push(piece::E2), "");
  EXPECT_EQ(stream.finish(), "\uFFFD\uFFFD");
}

TEST(TextStream, HoldsBackWhatMayBeStrippedFromTheEnd) {
  TextStream stream(loadPieces({{"decoder", R"({"type":"Sequence", "decoders":[{"type":"Fuse"},
    {"type":"Strip", "content":"a", "start":2, "stop":1}]})"}}));
  EXPECT_EQ(stream.push(piece::A), "");
  EXPECT_EQ(stream.push(piece::B), "b");
  EXPECT_EQ(stream.push(piece::A), "");
  EXPECT_EQ(stream.push(piece::A), "a");
  EXPECT_EQ(stream.finish(), "");
}

std::string sequence(std::string_view key, const std::string &step, size_t count) {
  return fmt::format(R"({{"type":"Sequence", "{}":[{}]}})", key,
                     fmt::join(std::vector(count, step), ","));
}

std::string replacing(std::string_view content) {
  return fmt::format(R"({{"type":"Replace", "pattern":{{"String":"a"}}, "content":"{}"}})",
                     content);
}

TEST(TokenizerLimits, BoundTheFile) {
  std::vector<std::string> longTokens;
  for (int number = 0; number <= 8192; ++number)
    longTokens.push_back(addedToken(fmt::format("{:01024}", number)));
  std::string frame = fmt::format(
      R"({{"type":"TemplateProcessing", "single":[{{"SpecialToken":{{"id":"s"}}}}],
           "special_tokens":{{"s":{{"ids":[{}]}}}}}})",
      fmt::join(Ids(1025), ","));
  const std::pair<Fields, const char *> cases[] = {
      {{{"normalizer", sequence("normalizers", replacing("b"), 65)}}, "at most 64 steps"},
      {{{"normalizer", replacing(std::string(65, 'b'))}}, "at most 64 bytes"},
      {withRegex(std::string(8193, 'a')), "at most 8192 bytes"},
      {{{"post_processor", frame}}, "more than 1024 tokens"},
      {withAdded({addedToken(std::string(1025, 'a'))}), "1024 bytes each"},
      {withAdded(longTokens), "added_tokens[8192]"}};
  for (const auto &[fields, message] : cases)
    EXPECT_THAT(test::refusal([&] { load(fields); }), testing::HasSubstr(message));
}

TEST(TokenizerLimits, StopStepsThatDoubleTheTextOrBacktrackWithoutEnd) {
  const std::pair<Fields, const char *> cases[] = {
      {{{"normalizer", sequence("normalizers", replacing("aa"), 64)}}, "normalizer: it makes more"},
      {{{"pre_tokenizer", sequence("pretokenizers", kBytesOnly, 64)}}, "pre_tokenizer: it makes"},
      {{{"decoder", sequence("decoders", replacing("aa"), 64)}}, "longer than 65536 bytes"},
      {withRegex(R"((a|.)+(?<!.))"), "retry-limit-in-match"},
      {withRegex("(?:(?=(?:(?=(?:(?=(?:(?=.{2}).){5}).){5}).){5}).){5}"), "match-stack limit"}};
  for (const auto &[fields, message] : cases) {
    Tokenizer tokenizer = load(fields);
    EXPECT_THAT(
        test::refusal([&] { tokenizer.decode(tokenizer.encode(std::string(20, 'a') + " ")); }),
        testing::HasSubstr(message));
  }
}

TEST(TokenizerLimits, StopASearchThatIsQuadraticOnlyWhenItIsLong) {
  Tokenizer tokenizer = load(withRegex(R"(\s+$)"));
  EXPECT_EQ(tokenizer.encode(std::string(2000, ' ') + "b").size(), 2001);
  EXPECT_THAT(test::refusal([&] { tokenizer.encode(std::string(100'000, ' ') + "b"); }),
              HasSubstr("retry-limit-in-search"));
}

} // namespace
} // namespace mpk
