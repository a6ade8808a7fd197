#include "client/stfctl/run/npy.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/stfctl/run/files.h"

namespace stfd::ctl {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// By DataType. NumPy saves bfloat16, which only its extensions know, as two opaque bytes.
constexpr std::array<std::string_view, v1::DataType_ARRAYSIZE> kCodes = {
    "", "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8"};

size_t ItemBytes(v1::DataType type) {
  if (type == v1::DATA_TYPE_UNSPECIFIED || !v1::DataType_IsValid(type))
    Refuse("an array has no type");
  return kCodes[type][1] - '0';
}

// The header is a Python dict. This gives what follows the key, up to the first of `ends`.
std::string_view ValueIn(std::string_view header, std::string_view key, const char* ends) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(" '\"(", colon == header.npos ? colon : colon + 1);
  if (start == header.npos) Refuse("its header has no ", key);
  return header.substr(start, header.find_first_of(ends, start) - start);
}

Shape ShapeIn(std::string_view header) {
  Shape shape;
  for (const std::string_view word :
       absl::StrSplit(ValueIn(header, "shape", ")"), ',', absl::SkipWhitespace())) {
    if (!absl::SimpleAtoi(word, &shape.emplace_back())) Refuse("its shape cannot be read");
  }
  return shape;
}

std::string FromColumnMajor(const HostArray& array) {
  const size_t item = ItemBytes(array.type);
  std::vector<size_t> strides(array.shape.size(), item);
  for (size_t axis = 1; axis < strides.size(); ++axis)
    strides[axis] = strides[axis - 1] * array.shape[axis - 1];
  std::string bytes;
  bytes.reserve(array.bytes.size());
  Shape index(array.shape.size());
  for (size_t from = 0; bytes.size() < array.bytes.size();) {
    bytes.append(array.bytes, from, item);
    for (size_t axis = index.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return bytes;
}

HostArray ParseNpy(std::istream& file) {
  const std::string start = ReadUpTo(file, kMagic.size() + 2);
  if (start.starts_with("PK")) Refuse("it is an archive (.npz); save the one array with np.save");
  if (start.size() < kMagic.size() + 2 || !start.starts_with(kMagic)) Refuse("it is no .npy file");
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3) Refuse("version ", version, " of .npy is not known");
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4);
  constexpr uint32_t kLongestHeader = 1 << 16;
  const std::string header = ReadUpTo(file, std::min(length, kLongestHeader));
  if (header.size() != length) Refuse("its header is cut short, or too long");

  const std::string_view descr = ValueIn(header, "descr", "'\"");
  const auto* code = std::ranges::find(kCodes, descr.substr(std::min<size_t>(descr.size(), 1)));
  if (code == kCodes.end() || code->empty())
    Refuse("its type, ", descr, ", is none of bool, integers and real numbers up to 64 bits");
  HostArray array{static_cast<v1::DataType>(code - kCodes.begin()), ShapeIn(header)};
  const uint64_t size = BytesOf(array.type, array.shape);
  array.bytes = ReadUpTo(file, size);
  if (array.bytes.size() != size)
    Refuse("it is cut short: it has ", array.bytes.size(), " of ", size, " bytes of data");
  const auto item = static_cast<ptrdiff_t>(ItemBytes(array.type));
  for (auto at = array.bytes.begin(); descr[0] == '>' && at != array.bytes.end(); at += item)
    std::reverse(at, at + item);
  if (ValueIn(header, "fortran_order", ",}").starts_with("True"))
    array.bytes = FromColumnMajor(array);
  return array;
}

}  // namespace

std::string NameOfType(v1::DataType type) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::DataType_Name(type), "DATA_TYPE_"));
}

uint64_t BytesOf(v1::DataType type, const Shape& shape) {
  int64_t bytes = static_cast<int64_t>(ItemBytes(type));
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes))
      Refuse("no array can have the shape (", absl::StrJoin(shape, ", "), ")");
  }
  return bytes;
}

HostArray ReadNpy(const std::string& path) {
  std::ifstream file = OpenToRead(path);
  try {
    return ParseNpy(file);
  } catch (const std::runtime_error& error) {
    Refuse(path, ": ", error.what());
  }
}

void WriteNpy(const std::string& path, const HostArray& array) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreambleBytes = 10;
  std::string header =
      absl::StrCat("{'descr': '", ItemBytes(array.type) == 1 ? "|" : "<", kCodes[array.type],
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(array.shape, ", "),
                   array.shape.size() == 1 ? ",), }" : "), }");
  header.append(kAlignment - 1 - (kPreambleBytes + header.size()) % kAlignment, ' ');
  header += '\n';
  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size() & 0xff)
       << static_cast<char>(header.size() >> 8) << header << array.bytes;
  file.close();
  if (!file) Refuse("cannot write ", path, ": ", std::strerror(errno));
}

}  // namespace stfd::ctl
