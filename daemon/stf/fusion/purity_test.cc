#include "daemon/stf/fusion/purity.h"

#include <string>

#include "gtest/gtest.h"

namespace stfd {
namespace {

TEST(Purity, TakesArithmetic) {
  for (const char* source :
       {"", "y += a * x", "if (x < 0) { y = -x; return; } y = __expf(x) * (2 * x);",
        "y = static_cast<float>(x % 3) // it's } a \"comment\"", "/* { # */ y = __fmul_rn(x, x);",
        "format = forward + whiles"}) {
    EXPECT_EQ(PurityOf(source), Purity::kPure) << source;
  }
}

TEST(Purity, NoticesLoops) {
  for (const char* source : {"for (int k = 0; k < 3; ++k) y *= x;", "do y /= 2; while (y > 1);"})
    EXPECT_EQ(PurityOf(source), Purity::kPureWithLoop) << source;
}

TEST(Purity, DoubtsWhatReachesPastTheArguments) {
  for (const char* source :
       {"y = threadIdx.x", "static int n; y = ++n;", "y = __shfl_sync(~0u, x, 0)", "y = clock64()",
        "y = __LINE__", "*(float * /**/ )p = x", "__builtin_trap()", "atomicAdd(&y, 1)",
        "printf(\"\")", "#define y z\n", "stfd_body(y)"}) {
    EXPECT_EQ(PurityOf(source), Purity::kUnknown) << source;
  }
}

TEST(Purity, DoubtsWhatCouldLeaveItsFunction) {
  for (const char* source : {"} void f() {", "/* { */ } void f() { /* } */", "%> void f() <%", "{",
                             "y = 1; /*", "y = 1; // \\\n", "// {\r} void f() { // }"}) {
    EXPECT_EQ(PurityOf(source), Purity::kUnknown) << source;
  }
  EXPECT_EQ(PurityOf(std::string(5000, ';')), Purity::kUnknown);
}

TEST(Purity, CountsCostlyCalls) {
  EXPECT_EQ(CostlyCallsIn("if (x) y = 2 * (fmaf(x, x, 1) + float(k));"), 0U);
  EXPECT_EQ(CostlyCallsIn("for (;;) y = sin (pow(x, 2));"), 3U);
}

}  // namespace
}  // namespace stfd
