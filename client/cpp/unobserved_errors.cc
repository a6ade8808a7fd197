#include "client/cpp/unobserved_errors.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace stfd::detail {
namespace {

Error Reworded(const Error& error, std::string_view before, std::string_view after) {
  Error::Details details = error.details();
  details.compile_log.clear();  // It is in what() already.
  return {error.code(), absl::StrCat(before, error.what(), after), std::move(details)};
}

}  // namespace

void UnobservedErrors::Keep(std::string_view context, const Error& error) {
  constexpr size_t kKept = 64;
  const std::scoped_lock lock(mutex_);
  // The first ones are kept, since they tend to be the causes of the rest.
  if (entries_.size() == kKept) {
    ++entries_.back().later;
    return;
  }
  entries_.push_back({Reworded(error, context, "")});
  any_ = true;
}

void UnobservedErrors::LetGo(Pending& pending) {
  if (pending.half_gone.exchange(true) && pending.error && !pending.observed)
    Keep("an earlier launch failed: ", *pending.error);
}

void UnobservedErrors::Throw() {
  if (!any_) return;
  const std::scoped_lock lock(mutex_);
  if (entries_.empty()) return;
  const auto [error, later] = std::move(entries_.front());
  entries_.pop_front();
  any_ = !entries_.empty();
  if (later == 0) throw Error(error);
  throw Reworded(error, "", absl::StrCat(" (and ", later, " more after it)"));
}

}  // namespace stfd::detail
