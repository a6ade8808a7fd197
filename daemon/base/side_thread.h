#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

namespace stfd {

// Makes short calls for one other thread, in order. It polls while they keep coming, so handing one
// over takes no lock, allocation or system call.
class SideThread {
 public:
  using Function = void (*)(void*);

  SideThread();
  // Calls that have not begun are dropped.
  ~SideThread();

  // A call takes up room until TakeDone has given it back.
  bool HasRoom() const { return posted_ - taken_ < slots_.size(); }
  bool HasCalls() const { return posted_ != taken_; }
  void Post(Function function, void* argument);
  // The argument of the oldest call, if that has ended. Otherwise null.
  void* TakeDone();

 private:
  // A cache line each, so that a call costs one transfer each way.
  struct alignas(64) Slot {
    std::atomic<Function> function = nullptr;  // Null again once it has returned.
    void* argument = nullptr;
  };

  void Rouse();
  void MakeCalls();

  std::array<Slot, 256> slots_;  // In a circle.
  uint32_t posted_ = 0;
  uint32_t taken_ = 0;
  alignas(64) std::atomic<uint32_t> resting_ = 0;  // The thread's futex.
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace stfd
