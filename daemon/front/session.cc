#include "daemon/front/session.h"

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/channel/wire.h"
#include "daemon/ir/limits.h"
#include "spdlog/spdlog.h"

namespace stfd {

Session::Session(Hub& hub, uid_t uid, std::shared_ptr<SessionStream> stream)
    : hub_(hub),
      uid_(uid),
      stream_(std::move(stream)),
      id_(hub.NewId()),
      token_(hub.tickets().OpenAccount(uid)) {}

Session::~Session() {
  hub_.accounts().Close(uid_, id_);
  hub_.tickets().CloseAccount(token_);
}

void Session::OnRequest(const std::shared_ptr<channel::ToEngine>& message) {
  const v1::SessionRequest& request = message->request().original();
  const uint64_t tag = request.tag();
  if (domain_ == nullptr) {
    // Reading goes on once the engine is ready.
    if (const absl::Status greeted = Greet(message->request()); !greeted.ok()) {
      hub_.accounts().Close(uid_, id_);
      Refuse(tag, greeted);
      stream_->Finish(greeted);
    }
    return;
  }

  message->set_client(id_);
  if (message->request().has_refusal()) {
    // The engine counts a command, breaks its fences and releases its stream.
    request.has_command() ? domain_.load()->Send(*message)
                          : Refuse(tag, FromProto(message->request().refusal()));
    return stream_->ReadNext();
  }
  // A few bytes of calls can grow to the largest graph, and later requests are read meanwhile.
  if (!request.prepare().graph().subgraphs().empty())
    stream_->AddWeight(tag, limits::kMessageBytes);
  const bool submits = request.command().launch().has_submit();
  const bool compiles = submits || request.has_prepare() || request.has_load_module();
  if (!request.has_command()) message->mutable_request()->set_id(hub_.NewId());
  if (compiles) {
    domain_.load()->Post(
        [self = shared_from_this(), message] { self->CompileAndForward(*message); });
  } else if (const absl::Status sent = Forward(*message); !sent.ok()) {
    Refuse(tag, sent);
  }
  // Later commands must not overtake one that is being compiled.
  if (!submits) stream_->ReadNext();
}

absl::Status Session::Greet(const channel::Request& given) {
  if (given.has_refusal()) return FromProto(given.refusal());
  const v1::SessionRequest& request = given.original();
  if (!request.has_hello()) return Invalid("a session's first request must be a hello");
  const v1::Hello& hello = request.hello();
  if (hello.protocol_version() == 0)
    return Invalid("the hello has no protocol version; this daemon speaks 1");
  RETURN_IF_ERROR(CheckLimit("bytes in a name", hello.client_name().size(), limits::kNameBytes));
  RETURN_IF_ERROR(DecodePolicy(hello.cache_policy()).status());
  ASSIGN_OR_RETURN(const channel::OpenClient terms, hub_.accounts().Open(uid_, id_, hello));
  ASSIGN_OR_RETURN(Domain * domain, hub_.DomainOf(uid_));
  spdlog::debug("client {} of user {} is {}", id_, uid_, Quoted(hello.client_name()));
  hello_tag_ = request.tag();
  domain_ = domain;
  if (const absl::Status opened = domain->Open(id_, terms, shared_from_this()); !opened.ok())
    OnEnded(opened);
  if (done_) domain->Close(id_);  // It went meanwhile.
  return absl::OkStatus();
}

void Session::OnEngineReady() {
  v1::SessionResponse response;
  response.set_tag(hello_tag_);
  v1::Welcome& welcome = *response.mutable_welcome() = hub_.Greeting(uid_);
  welcome.set_client(id_);
  welcome.set_token(std::string(token_.begin(), token_.end()));
  stream_->Respond(std::move(response));
  stream_->ReadNext();
}

absl::Status Session::Forward(channel::ToEngine& message) {
  const v1::SessionRequest& original = message.request().original();
  if (original.has_hello()) return Invalid("a session has only one hello");
  if (original.body_case() == v1::SessionRequest::BODY_NOT_SET)
    return Fail(ErrorKind::kUnsupported, "the request is of no known kind");
  Tickets::Fds fds;
  if (const v1::BorrowBuffer& borrow = original.borrow_buffer();
      borrow.has_vmm() || borrow.has_memfd()) {
    ASSIGN_OR_RETURN(
        fds, hub_.tickets().Redeem(
                 token_, borrow.has_vmm() ? borrow.vmm().ticket() : borrow.memfd().ticket()));
  }
  domain_.load()->Send(message, std::move(fds));
  return absl::OkStatus();
}

void Session::CompileAndForward(channel::ToEngine& message) {
  if (done_) return;
  channel::Request& request = *message.mutable_request();
  Domain& domain = *domain_;
  const absl::Status compiled = domain.programs().Compile(request, *this);
  const bool command = request.original().has_command();
  if (!compiled.ok() && !command) return Refuse(request.original().tag(), compiled);
  if (!compiled.ok()) {
    request.clear_graph();
    *request.mutable_refusal() = ToProto(compiled);
  }
  // With its calls inlined and its code compiled.
  if (command) stream_->AddWeight(request.original().tag(), request.graph().ByteSizeLong());
  domain.Send(message);
  if (command) stream_->ReadNext();
}

void Session::OnResponse(v1::SessionResponse response, std::vector<posix::UniqueFd> fds) {
  if (response.has_ring() || !fds.empty()) {
    const absl::StatusOr<uint64_t> ticket = hub_.tickets().Deposit(token_, std::move(fds));
    // The engine has made what was asked for, so the client must learn of it in any case.
    if (response.has_ring()) response.mutable_ring()->set_ticket(ticket.value_or(0));
    if (response.has_buffer()) response.mutable_buffer()->set_map_ticket(ticket.value_or(0));
  }
  stream_->Respond(std::move(response));
}

void Session::Refuse(uint64_t tag, const absl::Status& error) {
  v1::SessionResponse response;
  response.set_tag(tag);
  *response.mutable_error() = ToProto(error);
  stream_->Respond(std::move(response));
}

void Session::OnClientDone() {
  done_ = true;
  Domain* domain = domain_;
  if (domain == nullptr) return stream_->Finish(absl::OkStatus());
  domain->Close(id_);
}

void Session::OnEnded(const absl::Status& why) {
  done_ = true;
  spdlog::debug("client {} has left", id_);
  hub_.accounts().Close(uid_, id_);
  if (!why.ok()) Refuse(0, why);
  stream_->Finish(why);
}

}  // namespace stfd
