// Makes up programs and bindings for the interpreter's model.
#pragma once

#include <cstdint>
#include <random>
#include <set>
#include <vector>

#include "tests/conformance/interpreter.h"

namespace stfd::test::model {

inline constexpr int kBufferWords = 128;
inline constexpr int kMemoryWords = 4096;  // All buffers, and then room for temporaries.
inline constexpr int kTokens = 2;

struct BufferLayout {
  int first = 0;  // In the model's memory.
  int home = kHost;
  bool host_only = false;
  bool borrowed = false;  // The two borrowed ones lie in one memfd, and share half their words.
};

struct Recipe {
  int devices = 1;
  // Only what becomes one node per task, so that CountEdges applies.
  bool flat = false;
  // Mostly maps over one shape that do not dawdle, so that neighbours can be fused.
  bool fusable = false;
};

class Generator {
 public:
  Generator(uint32_t seed, const Recipe& recipe);

  const std::vector<BufferLayout>& buffers() const { return buffers_; }

  Program NewProgram();
  // With new sizes. The program is well defined with these, and after any change.
  Bindings NewBindings(const Program& program);
  void Change(const Program& program, Bindings& bindings);

  // Not a standard distribution, whose results differ between libraries.
  int Between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool OneIn(int count) { return Between(1, count) == 1; }
  uint32_t Word() { return random_(); }
  template <typename T>
  T Pick(const std::vector<T>& choices) {
    return choices[random_() % choices.size()];
  }

 private:
  // Where the tasks of a block run. If every task chose freely, no loop would stay on one device.
  enum class Spread : uint8_t { kAutomatic, kOneDevice, kAnywhere };

  struct Scope {
    std::vector<int> visible;  // Arrays.
    std::set<int> unwritten;
    Spread spread{};
    int device = 0;
    int depth = 0;
  };

  int AddTemporary(int shape, Scope& scope);
  void ChooseSpread(Scope& scope);
  void AddTasks(int count, Scope& scope, std::vector<Task>& tasks);
  void AddBlock(Scope& scope, std::vector<Task>& tasks);
  void AddToss(int out, Scope& scope, std::vector<Task>& tasks);
  void AddWork(Scope& scope, std::vector<Task>& tasks);
  void Append(Task task, Scope& scope, std::vector<Task>& tasks);
  void Complicate(Task& task, const Scope& scope);
  int PickArray(int shape, bool is_read, const Scope& scope);
  int PickScalar();

  Bindings SideBySide(const Program& program);
  Window NewWindow(const Bindings& bindings, int slot);

  std::mt19937 random_;
  Recipe recipe_;
  std::vector<BufferLayout> buffers_;
  std::vector<int> favourites_;  // Few buffers, so that views meet.
  Program program_;              // The one that is being made.
  bool reduces_ = false;
  int blocks_left_ = 0;
};

}  // namespace stfd::test::model
