// Answers each line of JSON on standard input: a string with its ids, and {"prompt": [], "ids": []}
// with the bytes of the text that the ids add. Bytes, because quoting the text would repair any
// invalid UTF-8 in it.

#include "support/Json.h"
#include "tools/tokenizer/Tokenizer.h"

#include <fmt/format.h>
#include <iostream>

using namespace mpk;

static std::vector<int32_t> readIds(const JsonValue &list) {
  std::vector<int32_t> ids;
  for (const JsonValue &id : list.elements())
    ids.push_back(static_cast<int32_t>(id.integer(INT32_MIN, INT32_MAX)));
  return ids;
}

static std::string answer(const Tokenizer &tokenizer, const JsonValue &request) {
  if (request.isString())
    return fmt::format("[{}]", fmt::join(tokenizer.encode(request.string()), ","));
  std::string text = tokenizer.decode(readIds(request.at("ids")), readIds(request.at("prompt")));
  return fmt::format("[{}]", fmt::join(std::vector<uint8_t>(text.begin(), text.end()), ","));
}

int main(int argc, char **argv) try {
  if (argc != 2)
    throw std::invalid_argument("usage: tokenize-lines TOKENIZER.json < REQUESTS.jsonl");
  Tokenizer tokenizer = Tokenizer::load(argv[1]);
  for (std::string line; std::getline(std::cin, line);)
    std::cout << answer(tokenizer, JsonValue::parse(line, "standard input")) << '\n';
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 2;
}
