#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "daemon/stf/linked_program.h"

namespace stfd {

// The fused kernels of one program: those that it has, and those that it waits for. Thread-safe.
class FusedKernels {
 public:
  struct Loaded {
    std::vector<LinkedProgram::Code> code;  // By device.
    std::shared_ptr<const void> module;
  };
  struct Order {
    std::string kind;
    std::string text;
  };
  struct Lookup {
    bool pending = false;
    std::shared_ptr<const Loaded> loaded;  // Null if it is pending, or there will be none.
  };

  // Orders it if it is new.
  Lookup Find(const std::string& kind, absl::FunctionRef<std::string()> text);
  bool HasOrders() const;
  std::vector<Order> TakeOrders();
  void PutBack(std::vector<Order> orders);
  // `loaded` is null if it could not be made.
  void Deliver(const std::string& kind, std::shared_ptr<const Loaded> loaded);

 private:
  mutable std::mutex mutex_;
  absl::flat_hash_map<std::string, Lookup> by_kind_;
  std::vector<Order> orders_;
};

}  // namespace stfd
