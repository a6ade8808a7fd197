// NumPy's .npy files, in versions 1 to 3. Errors are thrown.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stfd/v1/graph.pb.h"

namespace stfd::ctl {

using Shape = std::vector<int64_t>;

// Row-major and little-endian.
struct HostArray {
  v1::DataType type = v1::DATA_TYPE_UNSPECIFIED;
  Shape shape;
  std::string bytes;
};

std::string NameOfType(v1::DataType type);  // As NumPy has it.
uint64_t BytesOf(v1::DataType type, const Shape& shape);

HostArray ReadNpy(const std::string& path);
void WriteNpy(const std::string& path, const HostArray& array);

}  // namespace stfd::ctl
