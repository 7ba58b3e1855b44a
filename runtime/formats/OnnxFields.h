// Protobuf's wire format, within limits: two bytes of it can stand for hundreds in memory.

#ifndef MPK_RUNTIME_FORMATS_ONNXFIELDS_H
#define MPK_RUNTIME_FORMATS_ONNXFIELDS_H

#include <filesystem>
#include <protozero/pbf_reader.hpp>
#include <vector>

namespace mpk::onnx {

/// What has been taken from one file so far.
struct Tally {
  const std::filesystem::path &path;
  int64_t parts = 0;
  int64_t numbers = 0;
};

/// The fields of one message. Throws BadInput beyond a limit, and protozero::exception for damage.
class Fields {
public:
  Fields(std::string_view bytes, Tally &tally) : reader(bytes.data(), bytes.size()), tally(tally) {}

  /// The next field's number, or 0 at the end. A field that was not read is skipped.
  uint32_t next();

  int64_t integer();
  float real();
  std::string_view bytes();
  /// In one that has a NUL or is not UTF-8, those and the bytes beyond ASCII are spelled `\xFF`, so
  /// that it can go into JSON, messages and C strings.
  std::string name();
  Fields message();
  void appendIntegers(std::vector<int64_t> &values);
  void appendReals(std::vector<double> &values);
  bool isPacked() const;

private:
  protozero::pbf_reader &take(protozero::pbf_wire_type expected);
  std::string_view takePart();
  void countNumbers(int64_t count);

  protozero::pbf_reader reader;
  Tally &tally;
  bool isUnread = false;
};

} // namespace mpk::onnx

#endif
