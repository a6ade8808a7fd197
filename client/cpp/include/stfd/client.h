#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stfd/array.h"
#include "stfd/future.h"
#include "stfd/graph.h"
#include "stfd/module.h"

struct CUstream_st;

namespace stfd {

namespace detail {
struct PreparedState;
class SubmitCache;
}  // namespace detail

enum class Transport : uint8_t {
  kAuto,  // Launches go through shared memory if the daemon offers that.
  kGrpc,
};

// What a cache predicate is told.
struct LaunchInfo {
  std::string_view graph;
  size_t tasks = 0;
  std::source_location call_site;
};

struct ClientOptions {
  std::string socket = {};  // If empty, $STFD_SOCKET, or else /run/stfd/stfd.sock.
  std::string name = {};    // In statistics. If empty, the program's name.
  Transport transport = Transport::kAuto;
  CachePolicy cache = CachePolicy::kDefault;
  // Asked at each launch. If it says no, that launch has the policy kNever.
  std::function<bool(const LaunchInfo&)> cache_predicate = {};
  // How long a wait polls before it sleeps.
  std::chrono::nanoseconds poll_time = std::chrono::milliseconds(2);
};

struct LaunchOptions {
  CachePolicy cache = CachePolicy::kDefault;
  // A cudaStream_t of the calling thread's current context. The launch starts after what is in the
  // stream now, and what is added later waits for it. With none it starts at once.
  std::optional<CUstream_st*> stream = std::nullopt;
};

struct Device {
  std::string uuid;
  std::string name;
  uint64_t memory_bytes = 0;
  uint32_t compute_capability = 0;  // Such as 90; 0 on the host back end.
};

// A graph that the daemon has checked and compiled. Later changes to the Graph do not affect it.
class Prepared {
 public:
  Prepared();
  explicit Prepared(std::unique_ptr<detail::PreparedState> state);
  Prepared(Prepared&&) noexcept;
  Prepared& operator=(Prepared&&) noexcept;
  ~Prepared();

  // A slot that is left out has its value from Client::prepare, never from an earlier launch.
  Future launch(std::initializer_list<Binding> bindings = {}, const LaunchOptions& options = {},
                std::source_location call_site = std::source_location::current()) const {
    return launch(std::span(bindings.begin(), bindings.size()), options, call_site);
  }
  Future launch(std::span<const Binding> bindings, const LaunchOptions& options = {},
                std::source_location call_site = std::source_location::current()) const;

 private:
  std::unique_ptr<detail::PreparedState> state_;
};

// Memory from cudaMalloc, by the handle that cudaIpcGetMemHandle gives for it.
struct IpcMemory {
  std::array<std::byte, 64> handle{};
  std::string device;  // The UUID, as nvidia-smi prints it.
};

// Memory from cuMemCreate, by a descriptor from cuMemExportToShareableHandle.
struct VmmMemory {
  int fd = -1;
  uint64_t allocation_bytes = 0;
  std::string device;
  // Imports of equal size and key are ordered as if they were the same memory. Different keys
  // promise different memory.
  uint64_t allocation_key = 0;
};

// A memfd that is sealed with F_SEAL_SHRINK.
struct MemfdMemory {
  int fd = -1;
};

// One session with the daemon. Its launches, reads and writes take effect in the order of the
// calls. Any thread may use it. All methods throw stfd::Error.
class Client {
 public:
  explicit Client(ClientOptions options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  // Waits for its launches and ends the session. Its buffers and prepared graphs go with that.
  ~Client();

  // Zeroed, on the device.
  template <Element T>
  Array<T> zeros(const Extents& shape) {
    return {allocate(shape.count() * sizeof(T), Accessibility::kDevice), shape};
  }

  // A copy of `values` on the device: of one axis, or else of the given shape.
  template <std::ranges::contiguous_range Values, Element T = std::ranges::range_value_t<Values>>
  Array<T> array(const Values& values, const std::optional<Extents>& shape = std::nullopt) {
    const int64_t count = std::ranges::ssize(values);
    if (shape && shape->count() != count)
      throw Error(ErrorCode::kInvalidArgument, "the shape does not fit the number of values");
    Array<T> result = zeros<T>(shape.value_or(Extents{count}));
    result.write(values);
    return result;
  }

  // Zeroed, in host memory that is mapped into this process.
  template <Element T>
  Array<T> host_array(const Extents& shape, Accessibility accessibility = Accessibility::kBoth) {
    return {allocate(shape.count() * sizeof(T), accessibility), shape};
  }

  // This process's device memory, without a copy: from cudaMalloc, or one mapping of cuMemCreate.
  // The pointer may lie inside the allocation. Keep it allocated while the array lives.
  template <Element T>
  Array<T> borrow(T* device_pointer, const Extents& shape) {
    return {borrow_bytes(device_pointer, shape.count() * sizeof(T)), shape};
  }

  // The same, untyped. A buffer that is not kDevice lives on the host, and is mapped.
  Buffer allocate(uint64_t size, Accessibility accessibility);
  Buffer borrow_bytes(void* device_pointer, uint64_t size);
  Buffer borrow(const IpcMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);
  Buffer borrow(const VmmMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);
  Buffer borrow(const MemfdMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);

  Module compile(std::string_view cuda_source);
  Module load_ptx(std::string_view ptx);
  Module load_cubin(std::string_view image);
  Module load_fatbin(std::string_view image);

  // `bindings` are for the launches that leave those slots out.
  Prepared prepare(const Graph& graph, const std::vector<Binding>& bindings = {});

  // Prepares and launches. A graph that equals a recent one is not sent again.
  Future submit(const Graph& graph, const LaunchOptions& options = {},
                std::source_location call_site = std::source_location::current());

  // Waits for all launches so far.
  void synchronize();

  // "cuda" or "host".
  const std::string& backend() const;
  std::vector<Device> devices() const;
  // As in the daemon's statistics.
  uint64_t id() const;
  bool uses_ring() const;

 private:
  Module load(int kind, std::string_view code);

  std::shared_ptr<detail::Connection> connection_;
  std::unique_ptr<detail::SubmitCache> submitted_;
};

}  // namespace stfd
