#pragma once

#include <string>

#include "stfd/v1/graph_file.pb.h"

namespace stfd::ctl {

// JSON if it starts with a brace, and else the text format. Errors are thrown.
v1::GraphFile ReadGraphFile(const std::string& path);

v1::GraphDef GraphOf(const v1::GraphFile& file);

}  // namespace stfd::ctl
