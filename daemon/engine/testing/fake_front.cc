#include "daemon/engine/testing/fake_front.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstring>

#include "absl/log/check.h"
#include "daemon/base/digest.h"
#include "daemon/channel/journal.h"
#include "daemon/engine/engine.h"
#include "daemon/engine/testing/watched_device.h"

namespace stfd::testing {
namespace {

constexpr const char* kCommonImage = "common";

template <typename Layout>
std::vector<posix::UniqueFd> NewJournal() {
  std::vector<posix::UniqueFd> fds;
  fds.push_back(journal::Mapped<Layout>::CreateFile().value());
  return fds;
}

}  // namespace

FakeFront::FakeFront(uint64_t cache_bytes, const Selection& selection) {
  std::array<int, 2> ends{};
  PCHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0);
  channel_ = std::make_unique<Channel>(posix::UniqueFd(ends[0]));
  engine_ = std::thread([selection, fd = ends[1]] {
    CHECK_EQ(RunEngine(WatchedBackend(), selection, posix::UniqueFd(fd)), 0);
  });
  channel::ToEngine message;
  message.set_journal(true);
  channel_->Send(message, NewJournal<journal::Domain>());
  message.mutable_settings()->set_default_deadline_ns(Nanoseconds(std::chrono::hours(1)));
  message.mutable_settings()->set_max_allocations(1000);
  message.mutable_settings()->set_edge_reduction(true);
  message.mutable_settings()->set_cache_bytes(cache_bytes);
  message.mutable_settings()->set_cache_policy(v1::CACHE_POLICY_AUTO);
  message.mutable_settings()->set_poll_ns(20'000);  // Short, so that it often sleeps and is woken.
  channel_->Send(message);
  message.mutable_resume();
  channel_->Send(message);
  ReceiveOne();
}

FakeFront::~FakeFront() {
  TheWatch().gate_open = true;
  channel_->Shutdown();
  engine_.join();
}

uint64_t FakeFront::AddClient() {
  channel::ToEngine message;
  message.set_client(++serial_);
  channel::OpenClient& terms = *message.mutable_open_client();
  terms.set_user_weight(1);
  terms.mutable_hello()->set_weight(1);
  terms.mutable_hello()->set_priority(v1::PRIORITY_NORMAL);
  channel_->Send(message, NewJournal<journal::Client>());
  CHECK(Await(LoadModule(message.client(), kCommonImage)).has_module());
  return message.client();
}

void FakeFront::CloseClient(uint64_t client) {
  channel::ToEngine message;
  message.set_client(client);
  message.set_close_client(true);
  channel_->Send(message);
}

uint64_t FakeFront::LoadModule(uint64_t client, const std::string& image) {
  channel::Request request;
  request.mutable_original()->mutable_load_module();
  request.mutable_module()->set_digest(Digest::Of(image).Hex());
  request.mutable_module()->set_image(image);
  return Send(client, request);
}

uint64_t FakeFront::CreateBuffer(uint64_t client, int counters, v1::Home home) {
  channel::Request request;
  v1::CreateBuffer& create = *request.mutable_original()->mutable_create_buffer();
  create.set_size_bytes(counters * sizeof(uint64_t));
  create.set_home(home);
  create.set_accessibility(home == v1::HOME_HOST ? v1::ACCESSIBILITY_BOTH
                                                 : v1::ACCESSIBILITY_DEVICE);
  return Await(Send(client, request)).buffer().id();
}

uint64_t FakeFront::Prepare(uint64_t client, const std::string& kernel, int tasks) {
  v1::GraphDef graph;
  graph.add_slots()->mutable_data()->set_type(v1::DATA_TYPE_INT64);
  graph.add_slots()->mutable_scalar()->set_type(v1::DATA_TYPE_INT64);
  v1::Operation& operation = *graph.add_operations();
  operation.add_parameters()->set_mode(v1::ACCESS_MODE_READ_WRITE);
  operation.add_parameters();
  operation.mutable_kernel()->set_module_digest(Digest::Of(kCommonImage).Hex());
  operation.mutable_kernel()->set_name(kernel);
  operation.mutable_kernel()->add_grid()->set_constant(1);
  operation.mutable_kernel()->add_block()->set_constant(1);
  v1::Task task;
  task.add_arguments(0);
  task.add_arguments(1);
  for (int i = 0; i < tasks; ++i) *graph.add_tasks() = task;

  channel::Request request;
  request.mutable_original()->mutable_prepare();
  SetGraph(graph, request);
  request.mutable_graph()->add_client_modules(operation.kernel().module_digest());
  return Await(Send(client, request)).prepared().id();
}

uint64_t FakeFront::Launch(uint64_t client, uint64_t prepared, uint64_t buffer, int counter,
                           int64_t a, v1::CachePolicy policy) {
  v1::Command command;
  v1::Launch& launch = *command.mutable_launch();
  launch.set_prepared(prepared);
  launch.set_cache_policy(policy);
  v1::Binding& x = *launch.add_bindings();
  x.set_index(0);
  x.mutable_view()->set_buffer(buffer);
  x.mutable_view()->set_offset_bytes(counter * sizeof(uint64_t));
  x.mutable_view()->set_type(v1::DATA_TYPE_INT64);
  v1::Binding& scalar = *launch.add_bindings();
  scalar.set_index(1);
  scalar.mutable_scalar()->set_integer(a);
  return Send(client, command);
}

void FakeFront::SetGraph(const v1::GraphDef& graph, channel::Request& request) {
  request.mutable_graph()->set_graph_def(graph.SerializeAsString());
  request.mutable_graph()->set_digest(Digest::Of(request.graph().graph_def()).Hex());
  request.mutable_graph()->add_device_code(0);
  request.mutable_graph()->add_host_code(0);
}

uint64_t FakeFront::DrawPotrf(uint64_t client, uint64_t buffer, int order) {
  channel::Request request;
  v1::Command& command = *request.mutable_original()->mutable_command();
  command.set_sequence(++sequences_[client]);
  v1::Launch& launch = *command.mutable_launch();
  launch.set_drawing(v1::DRAWING_ONLY);
  v1::Binding& binding = *launch.mutable_submit()->add_bindings();
  binding.set_index(0);
  binding.mutable_view()->set_buffer(buffer);
  binding.mutable_view()->set_type(v1::DATA_TYPE_FLOAT64);

  v1::GraphDef graph;
  v1::DataSlot& matrix = *graph.add_slots()->mutable_data();
  matrix.set_type(v1::DATA_TYPE_FLOAT64);
  for (int axis = 0; axis < 2; ++axis) {
    matrix.add_shape();
    binding.mutable_view()->add_shape(order);
  }
  graph.add_operations()->mutable_library()->mutable_potrf();
  graph.add_tasks()->add_arguments(0);
  SetGraph(graph, request);
  return Send(client, std::move(request));
}

uint64_t FakeFront::Release(uint64_t client, uint64_t id) {
  v1::Command command;
  command.mutable_release()->set_id(id);
  return Send(client, command);
}

uint64_t FakeFront::ReadCounter(uint64_t client, uint64_t buffer, int counter) {
  v1::Command command;
  command.mutable_read()->set_buffer(buffer);
  command.mutable_read()->set_offset_bytes(counter * sizeof(uint64_t));
  command.mutable_read()->set_size_bytes(sizeof(uint64_t));
  const v1::SessionResponse response = Await(Send(client, command));
  CHECK(response.has_done()) << response.error().message();
  uint64_t value = 0;
  std::memcpy(&value, response.done().data(0).data(), sizeof(value));
  return value;
}

uint64_t FakeFront::Send(uint64_t client, v1::Command command) {
  command.set_sequence(++sequences_[client]);
  channel::Request request;
  *request.mutable_original()->mutable_command() = std::move(command);
  return Send(client, std::move(request));
}

uint64_t FakeFront::Send(uint64_t client, channel::Request request) {
  request.set_id(++serial_);
  request.set_serial(serial_);
  request.mutable_original()->set_tag(serial_);
  channel::ToEngine message;
  message.set_client(client);
  *message.mutable_request() = std::move(request);
  channel_->Send(message);
  return serial_;
}

void FakeFront::ReceiveOne() {
  channel::FromEngine message;
  std::vector<posix::UniqueFd> fds;
  for (Channel::Result result{};
       (result = channel_->Receive(message, fds)) != Channel::Result::kMessage;) {
    pollfd readable{channel_->fd(), POLLIN};
    CHECK(result != Channel::Result::kClosed && poll(&readable, 1, 60'000) == 1)
        << "the engine is silent";
  }
  if (message.has_response()) responses_[message.response().tag()] = message.response();
  if (message.has_settle()) {
    channel::ToEngine settled;
    settled.set_settled(true);
    channel_->Send(settled);
  }
  if (message.snapshot().serial() != 0) snapshot_ = message.snapshot();
}

v1::SessionResponse FakeFront::Await(uint64_t tag) {
  while (!responses_.contains(tag)) ReceiveOne();
  return responses_.extract(tag).mapped();
}

bool FakeFront::Answered(uint64_t tag) {
  Snapshot();
  return responses_.contains(tag);
}

channel::Snapshot FakeFront::Snapshot() {
  channel::ToEngine message;
  message.set_send_snapshot(++serial_);
  channel_->Send(message);
  while (snapshot_.serial() != serial_) ReceiveOne();
  return snapshot_;
}

}  // namespace stfd::testing
