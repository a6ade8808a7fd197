#include "tests/conformance/listing.h"

#include <set>
#include <sstream>

namespace stfd::test::model {
namespace {

std::string PlaceName(int place) {
  return place == kHost ? "host" : "device " + std::to_string(place);
}

class Lister {
 public:
  Lister(const Program& program, const Bindings& bindings)
      : program_(program), bindings_(bindings) {}

  std::string List(const std::vector<BufferLayout>& buffers) {
    ListTasks(program_.tasks, "  ");
    std::ostringstream out;
    for (const int slot : used_) {
      const Window& window = bindings_.windows[slot];
      out << "  " << NameOf(program_, slot) << " = ";
      if (bindings_.numbers[slot]) {
        out << *bindings_.numbers[slot] << '\n';
        continue;
      }
      out << '[';
      if (program_.slots[slot].shape != kSingle) out << window.shape[0] << ", " << window.shape[1];
      out << ']';
      if (program_.slots[slot].kind != Slot::Kind::kTemporary) {
        const BufferLayout& buffer = buffers[window.buffer];
        if (program_.slots[slot].shape != kSingle)
          out << " strides [" << window.strides[0] << ", " << window.strides[1] << ']';
        out << " from word " << window.first - buffer.first << " of buffer " << window.buffer
            << " (" << (buffer.home == kHost && !buffer.host_only ? "both" : PlaceName(buffer.home))
            << (buffer.borrowed ? ", in the memfd)" : ")");
      }
      out << '\n';
    }
    return out.str() + tasks_.str();
  }

 private:
  void ListTasks(const std::vector<Task>& tasks, const std::string& indent) {
    for (const Task& task : tasks) {
      constexpr const char* kOperations[] = {"update", "combine", "shift",  "copy",  "fill", "fold",
                                             "mirror", "toss",    "repeat", "while", "call"};
      constexpr const char* kFolds[] = {"sum", "product", "min", "max", "and", "or", "xor"};
      tasks_ << indent;
      if (task.operation != Operation::kCall) tasks_ << next_task_++ << ": ";
      tasks_ << kOperations[static_cast<int>(task.operation)];
      ListArgument("out", task.out);
      ListArgument("x", task.x);
      ListArgument("y", task.y);
      ListArgument("a", task.a);
      ListArgument(kFolds[static_cast<int>(task.fold)], task.total);
      for (const int slot : task.locals) ListArgument("local", slot);
      if (task.accumulate) tasks_ << ", accumulating";
      if (task.IsLoop()) {
        tasks_ << " rounds=" << task.rounds.value_or(bindings_.rounds)
               << (task.rounds ? "" : " (a slot)");
      }
      for (const int place : task.places) tasks_ << ", on " << PlaceName(place);
      if (task.cyclic) tasks_ << ", cyclic";
      if (task.slow) tasks_ << ", slow";
      if (task.pure) tasks_ << ", pure";
      if (task.checked) tasks_ << ", checked";
      if (task.token)
        tasks_ << (task.token->writes ? ", writes" : ", reads") << " token " << task.token->index;
      tasks_ << '\n';
      ListTasks(task.body, indent + "    ");
    }
  }

  void ListArgument(const char* name, int slot) {
    if (slot == kNone) return;
    used_.insert(slot);
    tasks_ << ' ' << name << '=' << NameOf(program_, slot);
  }

  const Program& program_;
  const Bindings& bindings_;
  std::ostringstream tasks_;
  std::set<int> used_;
  int next_task_ = 0;
};

}  // namespace

std::string NameOf(const Program& program, int slot) {
  return "dts"[static_cast<int>(program.slots[slot].kind)] + std::to_string(slot);
}

std::string Listing(const Program& program, const Bindings& bindings,
                    const std::vector<BufferLayout>& buffers) {
  return Lister(program, bindings).List(buffers);
}

}  // namespace stfd::test::model
