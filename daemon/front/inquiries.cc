#include "daemon/front/inquiries.h"

#include <future>

#include "daemon/base/errors.h"
#include "daemon/channel/journal.h"
#include "daemon/channel/rankings.h"
#include "daemon/channel/wire.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

template <typename... Pieces>
absl::Status NoSuch(uint32_t engines_pending, const Pieces&... what) {
  if (engines_pending > 0) return Fail(ErrorKind::kUnavailable, "an engine did not answer in time");
  return Fail(ErrorKind::kNotFound, "there is no ", what...);
}

}  // namespace

absl::StatusOr<CallerInquiries::Answers> CallerInquiries::Ask(channel::Inquiry inquiry) const {
  inquiry.set_uid(caller_.uid);
  inquiry.set_is_operator(caller_.is_operator);
  std::vector<std::pair<Supervisor*, std::future<channel::Answer>>> futures;
  for (Supervisor* supervisor : hub_.VisibleTo(caller_))
    futures.emplace_back(supervisor, supervisor->reports().Ask(inquiry));
  const Instant deadline = Clock::now() + std::chrono::seconds(5);
  Answers answers;
  for (auto& [supervisor, future] : futures) {
    if (!future.valid() || future.wait_until(deadline) != std::future_status::ready) {
      ++answers.pending;
      continue;
    }
    const channel::Answer& answer = answers.given.emplace_back(supervisor, future.get()).second;
    if (answer.has_error()) return FromProto(answer.error());
  }
  return answers;
}

absl::StatusOr<v1::FlushCacheResponse> CallerInquiries::Flush(
    const v1::FlushCacheRequest& request) const {
  RETURN_IF_ERROR(CheckOperator(caller_, "flush the cache"));
  spdlog::info("user {} flushes the cache{}", caller_.uid,
               request.include_pinned() ? ", with its pinned entries" : "");
  if (request.include_pinned()) hub_.ForgetPins();
  channel::Inquiry inquiry;
  *inquiry.mutable_flush() = request;
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  v1::FlushCacheResponse total;
  total.set_engines_pending(answers.pending);
  for (const auto& [supervisor, answer] : answers.given) {
    const v1::FlushCacheResponse& one = answer.flush();
    total.set_executables(total.executables() + one.executables());
    total.set_bytes(total.bytes() + one.bytes());
    total.set_pinned_entries_kept(total.pinned_entries_kept() + one.pinned_entries_kept());
  }
  return total;
}

absl::StatusOr<v1::ListCacheEntriesResponse> CallerInquiries::List(
    const v1::ListCacheEntriesRequest& request) const {
  channel::Inquiry inquiry;
  *inquiry.mutable_list() = request;
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  v1::ListCacheEntriesResponse all;
  all.set_engines_pending(answers.pending);
  for (const auto& [supervisor, answer] : answers.given) {
    all.mutable_entries()->MergeFrom(answer.list().entries());
    all.set_matches(all.matches() + answer.list().matches());
  }
  Rank(request, all);
  return all;
}

absl::StatusOr<v1::PinCacheEntryResponse> CallerInquiries::Pin(
    const v1::PinCacheEntryRequest& request) const {
  RETURN_IF_ERROR(CheckOperator(caller_, request.unpin() ? "end a pin" : "pin an entry"));
  ASSIGN_OR_RETURN(const uint64_t hash, DecodeEntryId(request.id()));
  spdlog::info("user {} {} entry {}", caller_.uid, request.unpin() ? "unpins" : "pins",
               request.id());
  uint32_t standing = 0;
  for (Supervisor* supervisor : hub_.VisibleTo(caller_)) {
    if (request.unpin() && supervisor->pins().Set(hash, false)) ++standing;
  }
  channel::Inquiry inquiry;
  *inquiry.mutable_pin() = request;
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  uint32_t entries = 0;
  for (const auto& [supervisor, answer] : answers.given) {
    if (answer.has_pin() && !request.unpin()) supervisor->pins().Set(hash, true);
    entries += answer.pin().entries();
  }
  if (entries + standing == 0) return NoSuch(answers.pending, "entry ", request.id());
  v1::PinCacheEntryResponse response;
  response.set_entries(std::max(entries, standing));
  response.set_engines_pending(answers.pending);
  return response;
}

absl::StatusOr<v1::DrawCacheEntryResponse> CallerInquiries::Draw(
    const v1::DrawCacheEntryRequest& request) const {
  RETURN_IF_ERROR(DecodeEntryId(request.id()).status());
  channel::Inquiry inquiry;
  *inquiry.mutable_draw() = request;
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  const channel::Answer* best = nullptr;
  for (const auto& [supervisor, answer] : answers.given) {
    // The caller's own has its labels.
    if (answer.has_draw() && (best == nullptr || supervisor->Serves(caller_.uid))) best = &answer;
  }
  if (best == nullptr) return NoSuch(answers.pending, "entry ", request.id());
  return best->draw();
}

absl::StatusOr<v1::ExplainCacheResponse> CallerInquiries::Explain(
    const v1::ExplainCacheRequest& request) const {
  constexpr uint32_t kUsualRows = 10;
  constexpr uint32_t kMostRows = 100;
  RETURN_IF_ERROR(CheckLimit("rows in an explanation", request.limit(), kMostRows));
  channel::Inquiry inquiry;
  *inquiry.mutable_explain() = request;
  if (request.limit() == 0) inquiry.mutable_explain()->set_limit(kUsualRows);
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  v1::ExplainCacheResponse all;
  for (const auto& [supervisor, answer] : answers.given) all.MergeFrom(answer.explain());
  all.set_engines_pending(answers.pending);
  Rank(inquiry.explain().limit(), all);
  return all;
}

absl::StatusOr<v1::GetTraceResponse> CallerInquiries::Trace(
    const v1::GetTraceRequest& request) const {
  const uint64_t now = journal::Ticks(Clock::now());
  const uint64_t until = request.until_ns() == 0 ? now : std::min(request.until_ns(), now);
  channel::Inquiry inquiry;
  *inquiry.mutable_trace() = request;
  inquiry.mutable_trace()->set_until_ns(until);
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  v1::GetTraceResponse all;
  for (const auto& [supervisor, answer] : answers.given) all.MergeFrom(answer.trace());
  all.set_now_ns(until);
  all.set_engines_pending(answers.pending);
  return all;
}

absl::StatusOr<v1::CancelClientResponse> CallerInquiries::Cancel(
    const v1::CancelClientRequest& request) const {
  channel::Inquiry inquiry;
  *inquiry.mutable_cancel() = request;
  ASSIGN_OR_RETURN(const Answers answers, Ask(inquiry));
  for (const auto& [supervisor, answer] : answers.given) {
    if (!answer.has_cancel()) continue;
    spdlog::info("user {} cancels {} commands of client {}, and ends {} running ones", caller_.uid,
                 answer.cancel().cancelled(), request.client(), answer.cancel().ending());
    return answer.cancel();
  }
  if (answers.pending == 0) return NoSuch(0, "client ", request.client());
  v1::CancelClientResponse response;
  response.set_engines_pending(1);
  return response;
}

}  // namespace stfd
