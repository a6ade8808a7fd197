#include "stfd/client.h"

#include <sys/mman.h>

#include <algorithm>
#include <thread>
#include <tuple>
#include <unordered_set>

#include "client/cpp/cuda_driver.h"
#include "client/cpp/descriptors.h"
#include "client/cpp/fork_guard.h"
#include "client/cpp/heap.h"
#include "client/cpp/prepared.h"
#include "client/cpp/wire.h"
#include "posix/mapping.h"

namespace stfd {
namespace {

using detail::Connection;
using detail::Handle;

Buffer Borrow(const std::shared_ptr<Connection>& connection, v1::BorrowBuffer borrow,
              uint64_t offset, uint64_t size, Accessibility accessibility) {
  borrow.set_offset_bytes(offset);
  borrow.set_size_bytes(size);
  borrow.set_accessibility(static_cast<v1::Accessibility>(accessibility));
  v1::SessionRequest request;
  *request.mutable_borrow_buffer() = std::move(borrow);
  const uint64_t id = connection->Call(request).buffer().id();
  return {std::make_unique<Handle>(connection, id, /*borrowed=*/true), size, accessibility,
          nullptr};
}

uint64_t Deposit(Connection& connection, int fd) {
  connection.ThrowUnobserved();  // Before there is a ticket to waste.
  return detail::Deposit(connection.options().socket, connection.welcome().token(), fd);
}

posix::Mapping MapReadOnly(int fd, size_t size, uint64_t offset) {
  // In place of the pages between the guards. The descriptor may not allow a writable mapping.
  posix::Mapping mapping = posix::Mapping::Anonymous(size);
  if (mapping && mmap(mapping.data(), size, PROT_READ, MAP_SHARED | MAP_FIXED, fd,
                      static_cast<off_t>(offset)) == MAP_FAILED) {
    return {};
  }
  return mapping;
}

std::shared_ptr<std::byte> Map(const Connection& connection, const v1::BufferInfo& buffer,
                               uint64_t size) {
  const auto fds = detail::Redeem(connection.options().socket, connection.welcome().token(),
                                  buffer.map_ticket(), 1);
  const uint64_t within_page = buffer.map_offset_bytes() % posix::PageSize();
  const auto map = buffer.sealed() ? MapReadOnly : posix::Mapping::Shared;
  const auto mapping = std::make_shared<posix::Mapping>(
      map(fds[0].get(), within_page + size, buffer.map_offset_bytes() - within_page));
  if (!*mapping)
    throw Error(ErrorCode::kOutOfMemory,
                "cannot map " + std::to_string(size) + " bytes into this process");
  return {mapping, mapping->data() + within_page};
}

Buffer Own(const std::shared_ptr<Connection>& connection, const v1::BufferInfo& info, uint64_t size,
           Accessibility accessibility, bool created) {
  auto handle = std::make_unique<Handle>(connection, info.id());
  const bool mapped = accessibility != Accessibility::kDevice && size > 0;
  return {std::move(handle), size,
          accessibility,     mapped ? Map(*connection, info, size) : nullptr,
          created,           info.sealed()};
}

Buffer Create(const std::shared_ptr<Connection>& connection, v1::CreateBuffer create, uint64_t size,
              Accessibility accessibility) {
  const bool on_host = accessibility != Accessibility::kDevice;
  const bool named = !create.name().empty();
  create.set_size_bytes(size);
  create.set_home(on_host ? v1::HOME_HOST : v1::HOME_DEVICE);
  create.set_accessibility(static_cast<v1::Accessibility>(accessibility));
  create.set_map(on_host);
  v1::SessionRequest request;
  *request.mutable_create_buffer() = std::move(create);
  // A daemon without sharing leaves the size, the accessibility and `created` unset.
  const v1::BufferInfo info = connection->Call(request).buffer();
  return Own(connection, info, size, accessibility, !named || info.created());
}

void Drop(Connection& connection, v1::SharedKey key) {
  connection.Require(detail::kSharing);
  v1::SessionRequest request;
  *request.mutable_drop_buffer()->mutable_key() = std::move(key);
  connection.Call(request);
}

void SetCompileOptions(const CompileOptions& options, v1::LoadModule& load) {
  for (const std::string& define : options.defines)
    load.add_defines(detail::Utf8(define, "a define"));
  for (const auto& [name, text] : options.headers) {
    v1::Header& header = *load.add_headers();
    header.set_name(detail::Utf8(name, "a header's name"));
    header.set_text(detail::Utf8(text, "a header"));
  }
  for (const std::string& expression : options.name_expressions)
    load.add_name_expressions(detail::Utf8(expression, "a name expression"));
  load.set_source_name(detail::Utf8(options.source_name, "the source's name"));
}

std::shared_ptr<Connection> ConnectPatiently(const ClientOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    try {
      return detail::MakeUnforkable<Connection>(options);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable ||
          std::chrono::steady_clock::now() - start >= options.wait_for_daemon) {
        throw;
      }
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace

Client::Client(const ClientOptions& options)
    : connection_(ConnectPatiently(options)),
      submitted_(std::make_unique<detail::SubmitCache>()),
      heap_(detail::MakeUnforkable<detail::Heap>(connection_)) {}

Client::Client(Client&&) noexcept = default;

Client& Client::operator=(Client&& other) noexcept {
  Client old(std::move(other));
  // While this object is still the client that they know.
  if (connection_ != nullptr) connection_->FinishCallbacks();
  std::swap(connection_, old.connection_);
  std::swap(submitted_, old.submitted_);
  std::swap(heap_, old.heap_);
  return *this;
}

Client::~Client() {
  if (connection_ == nullptr) return;
  if (detail::InForkedChild()) {
    std::ignore = submitted_.release();  // Another thread may have been changing it.
    return;
  }
  connection_->FinishCallbacks();  // First, since they may launch more.
  connection_->WaitForAll();
  connection_->Close();
}

Extents Client::shape_for(int64_t count, const std::optional<Extents>& shape) {
  if (shape && shape->count() != count)
    detail::ThrowInvalid("the shape does not fit the number of values");
  return shape.value_or(Extents{count});
}

Buffer Client::allocate(uint64_t size, Accessibility accessibility) {
  return Create(connection_, {}, size, accessibility);
}

Buffer Client::allocate(uint64_t size, const Device& device) {
  v1::CreateBuffer create;
  create.set_device(detail::Utf8(device.uuid, "a device's UUID"));
  return Create(connection_, std::move(create), size, Accessibility::kDevice);
}

Buffer Client::named_buffer(std::string_view name, uint64_t size, const NamedOptions& options) {
  connection_->Require(detail::kSharing);
  if (name.empty()) detail::ThrowInvalid("a named buffer needs a name");
  v1::CreateBuffer create;
  create.set_name(detail::Utf8(name, "a buffer's name"));
  if (options.device) create.set_device(detail::Utf8(options.device->uuid, "a device's UUID"));
  create.set_keep(options.keep);
  create.set_wait_for_seal(options.wait_for_seal);
  return Create(connection_, std::move(create), size, options.accessibility);
}

Buffer Client::open_buffer(std::string_view token) {
  connection_->Require(detail::kSharing);
  v1::SessionRequest request;
  request.mutable_open_buffer()->mutable_key()->set_token(detail::Utf8(token, "a token"));
  request.mutable_open_buffer()->set_map(true);
  const v1::BufferInfo info = connection_->Call(request).buffer();
  return Own(connection_, info, info.size_bytes(), static_cast<Accessibility>(info.accessibility()),
             /*created=*/false);
}

Buffer Client::open_sized(std::string_view token, uint64_t size) {
  Buffer buffer = open_buffer(token);
  if (buffer.size() != size) {
    detail::ThrowInvalid("the type and shape take " + std::to_string(size) +
                         " bytes, but the shared buffer has " + std::to_string(buffer.size()));
  }
  return buffer;
}

void Client::drop_shared(std::string_view token) {
  v1::SharedKey key;
  key.set_token(detail::Utf8(token, "a token"));
  Drop(*connection_, std::move(key));
}

void Client::drop_named(std::string_view name) {
  v1::SharedKey key;
  key.set_name(detail::Utf8(name, "a buffer's name"));
  Drop(*connection_, std::move(key));
}

Buffer Client::borrow_bytes(void* device_pointer, uint64_t size) {
  detail::ThrowIfForked();
  if (size == 0) return allocate(0, Accessibility::kDevice);  // Its pointer may well be null.
  const detail::cuda::Exported exported = detail::cuda::Export(device_pointer);
  return std::visit(
      [&](const auto& memory) {
        return borrow(memory, exported.offset, size, Accessibility::kDevice);
      },
      exported.memory);
}

Buffer Client::borrow(const IpcMemory& memory, uint64_t offset, uint64_t size,
                      Accessibility accessibility) {
  v1::BorrowBuffer borrow;
  borrow.mutable_cuda_ipc()->set_handle(memory.handle.data(), memory.handle.size());
  borrow.mutable_cuda_ipc()->set_device(detail::Utf8(memory.device, "a device's UUID"));
  return Borrow(connection_, std::move(borrow), offset, size, accessibility);
}

Buffer Client::borrow(const VmmMemory& memory, uint64_t offset, uint64_t size,
                      Accessibility accessibility) {
  v1::BorrowBuffer borrow;
  v1::VmmMemory& vmm = *borrow.mutable_vmm();
  vmm.set_device(detail::Utf8(memory.device, "a device's UUID"));
  vmm.set_allocation_bytes(memory.allocation_bytes);
  vmm.set_allocation_key(memory.allocation_key);
  vmm.set_ticket(Deposit(*connection_, memory.fd));
  return Borrow(connection_, std::move(borrow), offset, size, accessibility);
}

Buffer Client::borrow(const MemfdMemory& memory, uint64_t offset, uint64_t size,
                      Accessibility accessibility) {
  v1::BorrowBuffer borrow;
  borrow.mutable_memfd()->set_ticket(Deposit(*connection_, memory.fd));
  return Borrow(connection_, std::move(borrow), offset, size, accessibility);
}

Module Client::compile(std::string_view cuda_source) {
  return load(v1::LoadModule::kCudaSource, cuda_source);
}
Module Client::compile(std::string_view cuda_source, const CompileOptions& options) {
  return load(v1::LoadModule::kCudaSource, cuda_source, options);
}
Module Client::load_ptx(std::string_view ptx) { return load(v1::LoadModule::kPtx, ptx); }
Module Client::load_cubin(std::string_view image) { return load(v1::LoadModule::kCubin, image); }
Module Client::load_fatbin(std::string_view image) { return load(v1::LoadModule::kFatbin, image); }

Module Client::load(int kind, std::string_view code, const CompileOptions& options) {
  v1::SessionRequest request;
  v1::LoadModule& load = *request.mutable_load_module();
  SetCompileOptions(options, load);
  if (load.ByteSizeLong() > 0) connection_->Require(detail::kLibrary);
  if (kind == v1::LoadModule::kCudaSource) load.set_cuda_source(detail::Utf8(code, "the source"));
  if (kind == v1::LoadModule::kPtx) load.set_ptx(detail::Utf8(code, "the PTX"));
  if (kind == v1::LoadModule::kCubin) load.set_cubin(code);
  if (kind == v1::LoadModule::kFatbin) load.set_fatbin(code);
  const v1::ModuleInfo info = submitted_->CallMakingRoom(*connection_, request).module();
  Module module;
  module.handle_ = std::make_shared<Handle>(connection_, info.id());
  module.digest_ = info.digest();
  module.compile_log_ = info.compile_log();
  module.origin_ = static_cast<CodeOrigin>(info.origin());
  for (const v1::KernelInfo& kernel : info.kernels()) module.symbols_.push_back(kernel.name());
  return module;
}

Prepared Client::prepare(const Graph& graph, const std::vector<Binding>& bindings) {
  const detail::GraphBuilder& builder = *graph.builder_;
  detail::SlotBindings defaults = detail::BySlot(bindings, builder.slot_by_name());
  std::unordered_set<uint32_t> given;
  for (const detail::SlotBinding& binding : defaults) given.insert(binding.slot);
  std::ranges::copy_if(builder.defaults(), std::back_inserter(defaults),
                       [&](const auto& own) { return !given.contains(own.slot); });
  return Prepared(
      std::make_unique<detail::PreparedState>(connection_, *submitted_, builder, defaults));
}

Future Client::submit(const Graph& graph, const LaunchOptions& options,
                      std::source_location call_site) {
  if (!options.waits.empty() || !options.signals.empty()) connection_->Require(detail::kFences);
  return submitted_->Get(connection_, *graph.builder_)
      ->Launch(graph.builder_->defaults(), options, call_site);
}

std::vector<Future> Client::launch_all(std::span<const LaunchItem> items,
                                       std::source_location call_site) {
  std::vector<detail::SlotBindings> bindings(items.size());
  std::vector<detail::Launch> launches;
  launches.reserve(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    const detail::PreparedState& prepared = items[i].prepared.get().state();
    if (prepared.handle.connection() != connection_)
      detail::ThrowInvalid("the prepared graph belongs to another client");
    bindings[i] = detail::BySlot(items[i].bindings, prepared.slot_by_name);
    launches.push_back(prepared.Describe(bindings[i], items[i].options, call_site));
  }
  std::vector<Future> futures;
  futures.reserve(items.size());
  connection_->SendAll(launches, [&](std::shared_ptr<detail::Pending> pending) {
    futures.emplace_back(connection_, std::move(pending));
  });
  return futures;
}

std::string Client::draw(const Graph& graph, Drawing drawing, std::source_location call_site) {
  connection_->Require(detail::kModel);
  return submitted_->Get(connection_, *graph.builder_)
      ->Draw(graph.builder_->defaults(), drawing, call_site);
}

void Client::synchronize() {
  connection_->WaitForAll();
  connection_->ThrowUnobserved();
}

std::vector<Notice> Client::take_notices() { return connection_->TakeNotices(); }

const std::string& Client::backend() const { return connection_->welcome().backend(); }

std::vector<Device> Client::devices() const {
  std::vector<Device> devices;
  for (const v1::Device& device : connection_->welcome().devices()) {
    devices.push_back(
        {device.uuid(), device.name(), device.memory_bytes(), device.compute_capability()});
  }
  return devices;
}

uint64_t Client::id() const { return connection_->welcome().client(); }

bool Client::connected() const { return connection_->connected(); }
bool Client::uses_ring() const { return connection_->uses_ring(); }

}  // namespace stfd
