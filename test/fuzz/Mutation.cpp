#include "test/fuzz/Mutation.h"

#include <cstring>

namespace mpk::fuzz {
namespace {

constexpr int64_t kSmallIntegers[] = {-2, -1, 0, 0,  1,  1,  2,  3,  4,
                                      7,  8,  9, 16, 17, 32, 33, 64, 256};
constexpr int kEdgeBits[] = {8, 15, 16, 20, 24, 28, 30, 31, 32, 48, 62, 63};
constexpr double kReals[] = {0, -0.0, 0.5, -1, 1, 4096, 1e-45, 1e-300, 1e6, 1e19, 1e39, -1e300};

template <typename Value>
struct Place {
  /// Of the nearest object around it.
  std::string_view key;
  Value *value;
};

template <typename Value>
void collect(Value &value, std::string_view key, std::vector<Place<Value>> &places) {
  places.push_back({key, &value});
  if (value.is_structured())
    for (auto inner = value.begin(); inner != value.end(); ++inner)
      collect(*inner, value.is_object() ? inner.key() : key, places);
}

/// Half the time by a walk from the root, so that a long list does not draw every mutation.
Place<Tree> choosePlace(Tree &tree, Random &random) {
  Place<Tree> place{"", &tree};
  if (random.oneIn(2)) {
    std::vector<Place<Tree>> places;
    collect(tree, "", places);
    return random.among(places);
  }
  while (place.value->is_structured() && !place.value->empty() &&
         (place.value == &tree || !random.oneIn(6))) {
    auto inner = std::next(place.value->begin(), random.below(place.value->size()));
    place = {place.value->is_object() ? inner.key() : place.key, &*inner};
  }
  return place;
}

int64_t chooseInteger(int64_t old, Random &random) {
  auto bits = static_cast<uint64_t>(old);
  switch (random.below(6)) {
  case 0:
    return int64_t(bits + random.below(5) - 2);
  case 1:
    return random.oneIn(2) ? old / 2 : int64_t(bits * 2);
  case 2:
    bits = (uint64_t(1) << random.among(kEdgeBits)) - random.below(2);
    return int64_t(random.oneIn(4) ? -bits : bits);
  default:
    return random.among(kSmallIntegers);
  }
}

void mutateBytes(std::string &bytes) {
  size_t size = bytes.size();
  bytes.resize(2 * size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t *>(bytes.data()), size, bytes.size()));
}

void mutateText(std::string &text, Random &random) {
  // Artifacts have JSON inside strings.
  if (Tree inner = Tree::parse(text, nullptr, /*allow_exceptions=*/false); inner.is_object()) {
    mutate(inner, random);
    text = kJsonText.encode(inner);
    return;
  }
  constexpr const char *kDigits = "0123456789";
  size_t begin = text.find_first_of(kDigits, random.below(text.size() + 1));
  if (begin == std::string::npos || random.oneIn(2))
    return mutateBytes(text);
  text.replace(begin, text.find_first_not_of(kDigits, begin) - begin,
               std::to_string(chooseInteger(0, random)));
}

/// A tensor's data, which keeps its size.
void mutateBinary(Tree::binary_t &bytes, Random &random) {
  size_t width = random.oneIn(4) ? 4 : 8;
  int64_t value = chooseInteger(0, random);
  if (bytes.size() >= width)
    std::memcpy(&bytes[random.below(bytes.size() / width) * width], &value, width);
}

void mutateContainer(Tree &container, Random &random) {
  auto choose = [&] { return std::next(container.begin(), random.below(container.size())); };
  auto first = choose();
  if (random.oneIn(3))
    std::iter_swap(first, choose());
  else if (container.is_array() && random.oneIn(2))
    container.insert(choose(), random.oneIn(8) ? 20 : 1, Tree(*first));
  else
    container.erase(first);
}

void graftAt(Place<Tree> place, const Tree &donor, Random &random) {
  std::vector<Place<const Tree>> places;
  collect(donor, "", places);
  bool anyKey = random.oneIn(5);
  std::erase_if(places, [&](const Place<const Tree> &other) {
    return (!anyKey && other.key != place.key) || other.value->type() != place.value->type();
  });
  if (places.empty())
    return;
  Tree given = *random.among(places).value;
  if (!given.is_structured() || given.empty() || random.oneIn(3)) {
    *place.value = given;
    return;
  }
  auto part = std::next(given.begin(), random.below(given.size()));
  if (given.is_object())
    (*place.value)[part.key()] = *part;
  else
    place.value->insert(place.value->begin() + random.below(place.value->size() + 1), *part);
}

} // namespace

void mutate(Tree &tree, Random &random) {
  Place<Tree> place = choosePlace(tree, random);
  Tree &value = *place.value;
  if (value.is_null() || random.oneIn(12))
    value = random.among(Tree{nullptr, true, chooseInteger(0, random), random.among(kReals), "",
                              Tree::array(), Tree::object(), Tree::array({value})});
  else if (random.oneIn(value.is_string() ? 2 : 5))
    graftAt(place, tree, random);
  else if (value.is_boolean())
    value = !value.get<bool>();
  else if (value.is_number_float())
    value = random.among(kReals);
  else if (value.is_number())
    value = chooseInteger(value.get<int64_t>(), random);
  else if (value.is_string())
    mutateText(value.get_ref<std::string &>(), random);
  else if (value.is_binary())
    mutateBinary(value.get_binary(), random);
  else if (!value.empty())
    mutateContainer(value, random);
}

void graft(Tree &tree, const Tree &donor, Random &random) {
  graftAt(choosePlace(tree, random), donor, random);
}

} // namespace mpk::fuzz
