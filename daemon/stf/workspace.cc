#include "daemon/stf/workspace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "daemon/stf/copies.h"

namespace stfd {
namespace {

// The host has no quota, but past this its arena reuses memory even at the cost of an edge.
constexpr int64_t kHostRoom = int64_t{1} << 30;

// Powers of two while those are cheap, then four steps from each to the next.
uint64_t SizeClass(uint64_t bytes) {
  constexpr uint64_t kSmallest = 4 << 10;
  constexpr uint64_t kLarge = 8 << 20;
  if (bytes <= kLarge) return std::bit_ceil(std::max(bytes, kSmallest));
  const uint64_t step = std::bit_floor(bytes) / 4;
  return (bytes + step - 1) / step * step;
}

}  // namespace

Workspace::Workspace(PlanBuilder& builder, const Fleet& fleet, int64_t status_bytes)
    : builder_(builder), fleet_(fleet) {
  arenas_[kHost].TakeFresh(status_bytes);
  for (auto& link : links_) link = {builder.NewKey(), builder.NewKey()};
}

std::optional<Block> Workspace::Take(Place place, int64_t bytes, const NodeSet& ancestors) {
  if (place != kHost)
    return TakeBelow(place, static_cast<int64_t>(fleet_.quota_bytes[place]), bytes, ancestors);
  const std::optional<Block> block = TakeBelow(kHost, kHostRoom, bytes, ancestors);
  return block ? *block : TakeFreshOnHost(bytes);
}

std::optional<Block> Workspace::TakeBelow(Place place, int64_t capacity, int64_t bytes,
                                          const NodeSet& ancestors) {
  Arena& arena = arenas_[place];
  if (std::exchange(tidied_at_[place], builder_.segments_closed()) != builder_.segments_closed()) {
    arena.Tidy([this](uint32_t key) { return builder_.Pending(key); });
  }
  std::optional<Arena::Range> range =
      arena.Take(bytes, capacity, [&](uint32_t key) { return builder_.Follows(ancestors, key); });
  if (!range) return std::nullopt;
  return Adopt(place, *std::move(range));
}

Block Workspace::TakeFreshOnHost(int64_t bytes) {
  return Adopt(kHost, arenas_[kHost].TakeFresh(bytes));
}

Block Workspace::Adopt(Place place, Arena::Range range) {
  const Block block{place, range.offset, range.size, builder_.NewKey()};
  untouched_[block.key] = std::move(range.after);
  return block;
}

void Workspace::Give(const Block& block) {
  auto untouched = untouched_.extract(block.key);
  arenas_[block.place].Give({block.offset, block.size,
                             untouched ? std::move(untouched.mapped()) : Arena::Keys{block.key}});
}

void Workspace::AwaitEarlierBlocks(std::vector<Touch>& touches) {
  for (size_t i = 0, given = touches.size(); i < given && !untouched_.empty(); ++i) {
    const auto block = untouched_.extract(touches[i].key);
    if (!block) continue;
    for (const uint32_t key : block.mapped()) touches.push_back({key, Touch::Kind::kAfter});
  }
}

uint32_t Workspace::AddOperands(std::span<const Operand> operands) {
  std::vector<Operand>& all = builder_.plan().operands;
  all.insert(all.end(), operands.begin(), operands.end());
  return all.size() - operands.size();
}

void Workspace::Move(Site from, Site to, std::optional<uint32_t> view,
                     std::span<const Touch> touches) {
  const bool contiguous = SimplifyCopy(from.operand, to.operand);
  const Place source = from.operand.place;
  const Place target = to.operand.place;
  const int64_t bytes = PackedBytes(to.operand.geometry);
  std::vector<Touch> all = {{from.key, Touch::Kind::kRead}, {to.key, Touch::Kind::kWrite}};

  // No kernel reaches two devices, and only peers copy from one to the other.
  if (source != target && source != kHost && target != kHost &&
      (!contiguous || (fleet_.peers[source] >> target & 1) == 0)) {
    const Block block = *Take(kHost, bytes, builder_.Ancestors(std::span(all).first(1)));
    const Site staged = Site::In(block, 0, Packed(to.operand.geometry));
    Move(from, staged, view, touches);
    Move(staged, to, view, touches);
    return Give(block);
  }

  const Place device = target != kHost ? target : source != kHost ? source : device_;
  const bool by_driver = contiguous && (source != kHost || target != kHost);
  if (view && source != target) {
    ++builder_.plan().transfers;
    builder_.plan().transferred_bytes += bytes;
    // Side by side they would share the link and all end late, with no task to overlap.
    constexpr int64_t kLarge = 4 << 20;
    if (bytes >= kLarge && (source == kHost || target == kHost)) {
      all.push_back({links_[device][target == kHost ? 1 : 0], Touch::Kind::kWrite});
    }
  }
  all.insert(all.end(), touches.begin(), touches.end());
  AwaitEarlierBlocks(all);
  const Step step{.task = task_,
                  .form = by_driver ? Form::kCopy : Form::kStridedCopy,
                  .place = device,
                  .inferred = view.has_value(),
                  .first_operand = AddOperands(std::array{from.operand, to.operand}),
                  .detail = view.value_or(Step::kNone)};
  builder_.Add({step, source, target}, all);
}

uint64_t Workspace::Effort() const {
  uint64_t effort = 0;
  for (const Arena& arena : arenas_) effort += arena.effort();
  return effort;
}

void Workspace::Finish() {
  Plan& plan = builder_.plan();
  for (Place place = 0; place < kPlaces; ++place) {
    const auto used = static_cast<uint64_t>(arenas_[place].size());
    if (used == 0) continue;
    plan.used_arena_bytes += used;
    plan.arena_bytes[place] =
        place == kHost ? SizeClass(used) : std::min(SizeClass(used), fleet_.quota_bytes[place]);
  }
}

}  // namespace stfd
