#include "stfd/client.h"

#include <algorithm>
#include <unordered_set>

#include "client/cpp/cuda_driver.h"
#include "client/cpp/descriptors.h"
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
  const uint64_t id = connection->Call(std::move(request)).buffer().id();
  return {std::make_unique<Handle>(connection, id, /*borrowed=*/true), size, accessibility,
          nullptr};
}

uint64_t Deposit(Connection& connection, int fd) {
  connection.ThrowUnobserved();  // Before there is a ticket to waste.
  return detail::Deposit(connection.options().socket, connection.welcome().token(), fd);
}

std::shared_ptr<std::byte> Map(const Connection& connection, const v1::BufferInfo& buffer,
                               uint64_t size) {
  const auto fds = detail::Redeem(connection.options().socket, connection.welcome().token(),
                                  buffer.map_ticket(), 1);
  const uint64_t within_page = buffer.map_offset_bytes() % posix::PageSize();
  const auto mapping = std::make_shared<posix::Mapping>(posix::Mapping::Shared(
      fds[0].get(), within_page + size, buffer.map_offset_bytes() - within_page));
  if (!*mapping)
    throw Error(ErrorCode::kOutOfMemory,
                "cannot map " + std::to_string(size) + " bytes into this process");
  return {mapping, mapping->data() + within_page};
}

}  // namespace

Client::Client(ClientOptions options)
    : connection_(std::make_shared<Connection>(std::move(options))),
      submitted_(std::make_unique<detail::SubmitCache>()) {}

Client::Client(Client&&) noexcept = default;

Client& Client::operator=(Client&& other) noexcept {
  Client old(std::move(other));
  std::swap(connection_, old.connection_);
  std::swap(submitted_, old.submitted_);
  return *this;
}

Client::~Client() {
  if (connection_ == nullptr) return;
  connection_->WaitForAll();
  connection_->Close();
}

Buffer Client::allocate(uint64_t size, Accessibility accessibility) {
  const bool on_host = accessibility != Accessibility::kDevice;
  v1::SessionRequest request;
  v1::CreateBuffer& create = *request.mutable_create_buffer();
  create.set_size_bytes(size);
  create.set_home(on_host ? v1::HOME_HOST : v1::HOME_DEVICE);
  create.set_accessibility(static_cast<v1::Accessibility>(accessibility));
  create.set_map(on_host);
  const v1::BufferInfo info = connection_->Call(std::move(request)).buffer();
  auto handle = std::make_unique<Handle>(connection_, info.id());
  return {std::move(handle), size, accessibility,
          on_host && size > 0 ? Map(*connection_, info, size) : nullptr};
}

Buffer Client::borrow_bytes(void* device_pointer, uint64_t size) {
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
Module Client::load_ptx(std::string_view ptx) { return load(v1::LoadModule::kPtx, ptx); }
Module Client::load_cubin(std::string_view image) { return load(v1::LoadModule::kCubin, image); }
Module Client::load_fatbin(std::string_view image) { return load(v1::LoadModule::kFatbin, image); }

Module Client::load(int kind, std::string_view code) {
  v1::SessionRequest request;
  v1::LoadModule& load = *request.mutable_load_module();
  if (kind == v1::LoadModule::kCudaSource) load.set_cuda_source(detail::Utf8(code, "the source"));
  if (kind == v1::LoadModule::kPtx) load.set_ptx(detail::Utf8(code, "the PTX"));
  if (kind == v1::LoadModule::kCubin) load.set_cubin(code);
  if (kind == v1::LoadModule::kFatbin) load.set_fatbin(code);
  const v1::ModuleInfo info = connection_->Call(std::move(request)).module();
  Module module;
  module.handle_ = std::make_shared<Handle>(connection_, info.id());
  module.digest_ = info.digest();
  module.compile_log_ = info.compile_log();
  for (const v1::KernelInfo& kernel : info.kernels()) module.symbols_.push_back(kernel.name());
  return module;
}

Prepared Client::prepare(const Graph& graph, const std::vector<Binding>& bindings) {
  const detail::GraphBuilder& builder = *graph.builder_;
  std::vector<detail::SlotBinding> defaults = detail::BySlot(bindings, builder.slot_by_name());
  std::unordered_set<uint32_t> given;
  for (const detail::SlotBinding& binding : defaults) given.insert(binding.slot);
  std::ranges::copy_if(builder.defaults(), std::back_inserter(defaults),
                       [&](const auto& own) { return !given.contains(own.slot); });
  return Prepared(std::make_unique<detail::PreparedState>(connection_, builder, defaults));
}

Future Client::submit(const Graph& graph, const LaunchOptions& options,
                      std::source_location call_site) {
  return submitted_->Get(connection_, *graph.builder_)
      ->Launch(graph.builder_->defaults(), options, call_site);
}

void Client::synchronize() {
  connection_->WaitForAll();
  connection_->ThrowUnobserved();
}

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

bool Client::uses_ring() const { return connection_->uses_ring(); }

}  // namespace stfd
