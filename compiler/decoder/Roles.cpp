#include "compiler/decoder/Roles.h"

#include "compiler/onnx/Inputs.h"

#include <algorithm>
#include <llvm/Support/Regex.h>

namespace mpk::decoder {
namespace {

bool namesMask(const std::string &name) { return name == "attention_mask"; }
bool namesPositions(const std::string &name) { return name == "position_ids"; }

/// `pattern` is for a whole word, which digits, signs or a change of case set apart. A dot
/// stands for the name's end.
bool hasWord(std::string_view name, std::string_view pattern) {
  std::string words = " ";
  for (unsigned char before = 0; unsigned char letter : name) {
    if (std::isupper(letter) && std::islower(before))
      words += ' ';
    words += std::isalpha(letter) ? char(std::tolower(letter)) : ' ';
    before = letter;
  }
  return llvm::Regex(fmt::format(" ({}) ", pattern)).match(words + " . ");
}

bool fitsNames(const Roles &roles) {
  return !roles.tokens.empty() && !namesMask(roles.tokens) && !namesMask(roles.positions) &&
         !namesPositions(roles.tokens) && !namesPositions(roles.mask) &&
         roles.mask != "input_ids" && roles.positions != "input_ids";
}

} // namespace

bool mentions(std::string_view name, std::string_view word) {
  return !std::ranges::search(name, word, {}, [](unsigned char letter) {
            return char(std::tolower(letter));
          }).empty();
}

bool Roles::isMaskByName() const { return namesMask(mask); }
bool Roles::arePositionsByName() const { return namesPositions(positions); }

bool namesAnotherRole(std::string_view name) {
  return hasWord(name, "((token)?type|seg|segment|tag|label|lang|language|role|speaker)(id)?s?");
}

bool Roles::mayBePositionsByName() const {
  auto saysSomething = [&](std::string_view word) {
    return mentions(tokens, word) || mentions(positions, word);
  };
  // "pos" before another word is as likely a part of speech.
  return hasWord(positions, "position(al)?(id)?s?|pos *(ids?|idx|index|indices|input|[.])") ||
         std::ranges::none_of(std::array{"ids", "token"}, saysSomething);
}

bool isPast(const onnx::Port &port) {
  return port.shape && port.shape->size() == 4 && isReal(*port.type) &&
         (*port.shape)[2].index() == 1;
}

std::vector<Roles> candidateRoles(const onnx::Source &source) {
  std::vector<std::string> pasts, lists;
  for (const onnx::Port &port : onnx::requiredInputs(source))
    if (isPast(port))
      pasts.push_back(port.name);
    else if (port.shape && port.shape->size() == 2 && (*port.shape)[1].index() == 1 &&
             lists.size() < 3)
      lists.push_back(port.name);
    else
      throw BadInput(
          "its input '{}' is none of token ids, a mask, positions and a past of any length",
          port.name);

  lists.resize(3);
  std::ranges::sort(lists);
  std::vector<Roles> all;
  do {
    if (Roles roles{lists[0], lists[1], lists[2], pasts}; fitsNames(roles))
      all.push_back(roles);
  } while (std::ranges::next_permutation(lists).found);
  if (all.empty())
    throw BadInput("it has no input for token ids");
  std::ranges::sort(all, {}, [](const Roles &each) {
    // An input that nothing speaks for is tried with the tokens' length first.
    return std::tuple(!mentions(each.mask, "mask") + !mentions(each.positions, "pos"),
                      !each.mask.empty(), each.tokens, each.mask);
  });
  return all;
}

} // namespace mpk::decoder
