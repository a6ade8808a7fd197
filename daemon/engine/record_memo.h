#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "daemon/engine/prepared_graph.h"
#include "stfd/v1/ring.h"

namespace stfd {

// What the bindings of a graph's last record came to. A client that submits an equal graph again
// sends all of them each time.
class RecordMemo {
 public:
  bool Has(const ring::LaunchRecord& header, std::string_view record) const {
    return scalars_ != nullptr && header.kind == header_.kind &&
           header.header_bytes == header_.header_bytes && header.bindings == header_.bindings &&
           header.file_bytes == header_.file_bytes && record.substr(sizeof(header)) == body_;
  }

  // For a record that binds slots and does nothing else.
  void Note(const ring::LaunchRecord& header, std::string_view record, const Scalars& scalars,
            const std::vector<Binding>& others) {
    constexpr uint32_t kFewBindings = 8;
    constexpr size_t kMaxBytes = 16 << 10;
    if (header.bindings <= kFewBindings || record.size() > kMaxBytes) return;
    header_ = header;
    body_ = record.substr(sizeof(header));
    scalars_ = scalars;
    others_ = others;
  }

  std::string_view file() const { return std::string_view(body_).substr(0, header_.file_bytes); }
  // As PreparedGraph::TakeScalars has left them.
  const Scalars& scalars() const { return scalars_; }
  const std::vector<Binding>& others() const { return others_; }

 private:
  ring::LaunchRecord header_{};
  std::string body_;
  Scalars scalars_;
  std::vector<Binding> others_;
};

}  // namespace stfd
