#include "compiler/WrittenMark.h"

#include "runtime/formats/StoredValues.h"

#include <fmt/format.h>

namespace mpk {
namespace {

constexpr std::string_view kLead = "Written by mpkc, with the digest ";

std::string digestOfWords(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; });
  return digestOf(text);
}

} // namespace

std::string addWrittenMark(std::string text) {
  if (text.starts_with('{'))
    text.insert(text.rfind("\n}"), fmt::format(",\n  \"comment\": \"{}\"", kLead));
  else
    text += fmt::format("// {}\n", kLead);
  std::string digest = digestOfWords(text);
  return text.insert(text.rfind(kLead) + kLead.size(), digest);
}

WrittenMark writtenMarkOf(std::string_view text) {
  size_t lead = text.rfind(kLead);
  if (lead == std::string_view::npos)
    return WrittenMark::Absent;
  size_t start = lead + kLead.size();
  std::string_view digest = text.substr(start, text.find_first_of("\"\r\n", start) - start);
  return digest == digestOfWords(std::string(text).erase(start, digest.size()))
             ? WrittenMark::Intact
             : WrittenMark::Edited;
}

} // namespace mpk
