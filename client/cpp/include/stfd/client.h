#pragma once

#include <array>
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
#include "stfd/fence.h"
#include "stfd/future.h"
#include "stfd/graph.h"
#include "stfd/module.h"
#include "stfd/place.h"

struct CUstream_st;

namespace stfd {

namespace detail {
class Heap;
struct PreparedState;
class Resource;
class SubmitCache;
}  // namespace detail

enum class Transport : uint8_t {
  kAuto,  // Launches go through shared memory if the daemon offers that.
  kGrpc,
};

// Whose work the device takes first. kDefault is kNormal, or kLow if the user may have no more.
enum class Priority : uint8_t { kDefault, kLow, kNormal, kHigh };

// See stfd/v1/session.proto.
enum class FaultKind : uint8_t { kUnknown, kCrash, kDeadline, kKilled };

// The engine of this client's trust domain has died, and another takes over.
struct Notice {
  FaultKind kind = FaultKind::kUnknown;
  std::string message;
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
  // How long a wait polls before it sleeps: five times that while cores are free, and not at all
  // while very many clients are busy.
  std::chrono::nanoseconds poll_time = std::chrono::milliseconds(2);
  // Of all its launches. One above what the operator allows this user throws kPermissionDenied.
  Priority priority = Priority::kDefault;
  // Its share of the device's time beside other clients of that priority: 1 to 1,000.
  uint32_t weight = 1;
  // How long to keep trying while there is no daemon, or it takes no clients.
  std::chrono::nanoseconds wait_for_daemon = {};
};

struct LaunchOptions {
  CachePolicy cache = CachePolicy::kDefault;
  // A cudaStream_t of the calling thread's current context. The launch starts after what is in the
  // stream now, and what is added later waits for it. With none it starts at once.
  std::optional<CUstream_st*> stream = std::nullopt;
  // It starts only once each of these fences has reached its value.
  std::vector<FencePoint> waits = {};
  // This client's fences, raised once this launch and all before it have ended.
  std::vector<FencePoint> signals = {};
  // How long it may run, not counting the time that it is queued. Zero for the daemon's default.
  std::chrono::nanoseconds deadline = {};
};

enum class Drawing : uint8_t {
  kOnly = 1,  // Runs nothing.
  kTimed,     // Runs the graph, one node at a time, and shows how long each took.
};

struct NamedOptions {
  Accessibility accessibility = Accessibility::kDevice;
  std::optional<Device> device = std::nullopt;  // With none a new buffer is on the first.
  bool keep = false;  // Even when no client holds it, until Client::drop_named.
  // Unless this call makes the buffer, it returns only once the maker has sealed it. If the maker
  // lets go of it first, one of those that wait becomes the maker.
  bool wait_for_seal = false;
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

  // The inferred graph, in Graphviz's DOT language.
  std::string draw(const std::vector<Binding>& bindings = {}, Drawing drawing = Drawing::kOnly,
                   std::source_location call_site = std::source_location::current()) const;

 private:
  friend class Client;

  const detail::PreparedState& state() const;

  std::unique_ptr<detail::PreparedState> state_;
};

// One launch of several. See Prepared::launch.
struct LaunchItem {
  std::reference_wrapper<const Prepared> prepared;
  std::vector<Binding> bindings = {};
  LaunchOptions options = {};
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
  explicit Client(const ClientOptions& options = {});
  Client(Client&&) noexcept;
  Client& operator=(Client&&) noexcept;
  // Waits for its launches and callbacks, and ends the session. Its buffers, fences and prepared
  // graphs go with that.
  ~Client();

  // Zeroed, on the first device or on the given one.
  template <Element T>
  Array<T> zeros(const Extents& shape) {
    return {allocate(shape.count() * sizeof(T), Accessibility::kDevice), shape};
  }
  template <Element T>
  Array<T> zeros(const Extents& shape, const Device& device) {
    return {allocate(shape.count() * sizeof(T), device), shape};
  }

  // A copy of `values` on the device: of one axis, or else of the given shape.
  template <std::ranges::contiguous_range Values, Element T = std::ranges::range_value_t<Values>>
  Array<T> array(const Values& values, const std::optional<Extents>& shape = std::nullopt) {
    Array<T> result = zeros<T>(shape_for(std::ranges::ssize(values), shape));
    result.write(values);
    return result;
  }
  template <std::ranges::contiguous_range Values, Element T = std::ranges::range_value_t<Values>>
  Array<T> array(const Values& values, const Extents& shape, const Device& device) {
    Array<T> result = zeros<T>(shape_for(std::ranges::ssize(values), shape), device);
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
  Buffer allocate(uint64_t size, const Device& device);
  Buffer borrow_bytes(void* device_pointer, uint64_t size);
  Buffer borrow(const IpcMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);
  Buffer borrow(const VmmMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);
  Buffer borrow(const MemfdMemory& memory, uint64_t offset, uint64_t size,
                Accessibility accessibility);

  // By the token from Buffer::share. The shape must cover the whole buffer. One on the host is
  // mapped.
  template <Element T>
  Array<T> open(std::string_view token, const Extents& shape) {
    return {open_sized(token, shape.count() * sizeof(T)), shape};
  }
  Buffer open_buffer(std::string_view token);

  // Opens this user's buffer of that name, or makes it, zeroed. Buffer::created says which.
  template <Element T>
  Array<T> named(std::string_view name, const Extents& shape, const NamedOptions& options = {}) {
    return {named_buffer(name, shape.count() * sizeof(T), options), shape};
  }
  Buffer named_buffer(std::string_view name, uint64_t size, const NamedOptions& options = {});

  // Ends a buffer's token and name, and its being kept. Clients that hold it still do.
  void drop_shared(std::string_view token);
  void drop_named(std::string_view name);

  Fence create_fence();
  // Another client's, for waiting.
  Fence open_fence(std::string_view token);
  // As a launch with no tasks and this one entry in LaunchOptions::signals or waits.
  Future signal(const FencePoint& point);
  Future wait(const FencePoint& point);

  Module compile(std::string_view cuda_source);
  Module compile(std::string_view cuda_source, const CompileOptions& options);
  Module load_ptx(std::string_view ptx);
  Module load_cubin(std::string_view image);
  Module load_fatbin(std::string_view image);

  // `bindings` are for the launches that leave those slots out.
  Prepared prepare(const Graph& graph, const std::vector<Binding>& bindings = {});

  // Prepares and launches. A graph that equals a recent one is not sent again.
  Future submit(const Graph& graph, const LaunchOptions& options = {},
                std::source_location call_site = std::source_location::current());

  // Launches them in order, in one message as far as they fit the ring. Each has its own outcome.
  // A wrong name throws before any is launched. After any other throw the earlier ones go on, as if
  // their futures had been dropped.
  std::vector<Future> launch_all(std::span<const LaunchItem> items,
                                 std::source_location call_site = std::source_location::current());
  std::vector<Future> launch_all(std::initializer_list<LaunchItem> items,
                                 std::source_location call_site = std::source_location::current()) {
    return launch_all(std::span(items.begin(), items.size()), call_site);
  }

  // The inferred graph, in Graphviz's DOT language.
  std::string draw(const Graph& graph, Drawing drawing = Drawing::kOnly,
                   std::source_location call_site = std::source_location::current());

  // Waits for all launches so far.
  void synchronize();

  // Those that have arrived since the last call, oldest first; at most the last 64. It asks the
  // daemon nothing, and works after the session has ended.
  std::vector<Notice> take_notices();

  // "cuda" or "host".
  const std::string& backend() const;
  std::vector<Device> devices() const;
  // As in the daemon's statistics.
  uint64_t id() const;
  bool uses_ring() const;
  // False once the session has ended, as when the daemon restarts. Make a new Client then.
  bool connected() const;

 private:
  friend class detail::Resource;

  static Extents shape_for(int64_t count, const std::optional<Extents>& shape);
  Buffer open_sized(std::string_view token, uint64_t size);
  Module load(int kind, std::string_view code, const CompileOptions& options = {});

  std::shared_ptr<detail::Connection> connection_;
  std::unique_ptr<detail::SubmitCache> submitted_;
  std::shared_ptr<detail::Heap> heap_;  // What its memory resources have allocated.
};

}  // namespace stfd
