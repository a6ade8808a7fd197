#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "daemon/ir/entries.h"
#include "daemon/ops/algorithms/client_function.h"
#include "daemon/ops/algorithms/generator.h"
#include "daemon/ops/algorithms/offline/compiler.h"
#include "daemon/ops/algorithms/precompiled.h"
#include "daemon/ops/algorithms/recipes.h"
#include "daemon/ops/algorithms/scan_tuning.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace stfd::algorithms {
namespace {

using enum DataType;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

constexpr uint32_t kHopper = 90;

Variant Folding(Routine routine, Reduction reduction, DataType values, DataType result) {
  return {.routine = {routine, reduction}, .values = values, .result = result};
}

Variant SumByKey(DataType keys, DataType values) {
  Variant scan = Folding(Routine::kScanByKey, Reduction::kSum, values, values);
  scan.keys = keys;
  return scan;
}

Variant Sort(DataType keys, DataType values, bool descending = false) {
  return {.routine = {.kind = Routine::kSort, .descending = descending},
          .keys = keys,
          .values = values};
}

Geometry Vector(int64_t count) { return {kUint8, 1, {count}, {1}}; }

template <typename Constants>
Constants ConstantsOf(const Pass& pass) {
  Constants constants;
  std::memcpy(&constants, pass.constants.data(), sizeof(constants));
  return constants;
}

TEST(ScanTuningTest, ARowIsOnlyForItsArchitectureAndSizes) {
  const ScanTuning first{128, 9}, second{512, 4, LoadAlgorithm::kVectorized}, fallback{256, 7};
  const std::vector<ScanByKeyRow> table = {
      {90, 4, 8, first}, {80, 4, 8, second}, {0, 0, 0, fallback}};
  EXPECT_EQ(LookUp(table, 90, 4, 8), first);
  EXPECT_EQ(LookUp(table, 80, 4, 8), second);
  EXPECT_EQ(LookUp(table, 86, 4, 8), fallback);
  EXPECT_EQ(LookUp(table, 90, 8, 8), fallback);
  EXPECT_EQ(LookUp(table, 90, 4, 4), fallback);
}

TEST(ScanTuningTest, TheSourceAndTheRecipeFollowTheTable) {
  const Variant scan = SumByKey(kInt32, kFloat64);
  for (const uint32_t gpu : {kHopper, 999U}) {
    const ScanTuning tuning = LookUp(ScanByKeyTable(), gpu, 4, 8);
    EXPECT_EQ(SourceOf(scan, gpu), SourceOf(scan, tuning));
    const Pass pass =
        RecipeOf(scan, std::vector(3, Vector(10 * tuning.TileItems() + 1)), gpu).passes.back();
    EXPECT_EQ(pass.shape.grid[0], 11);
    EXPECT_EQ(pass.shape.block[0], tuning.threads);
    EXPECT_EQ(ConstantsOf<ScanConstants>(pass).delay_ns, tuning.delay_ns);
  }
}

TEST(RecipeTest, GridsFitUpToTheLongestArray) {
  const std::vector<Variant> variants = {
      SumByKey(kUint8, kUint8),
      Sort(kUint64, kUint8),
      Folding(Routine::kScan, Reduction::kMax, kUint8, kUint8),
      Folding(Routine::kSegmentedReduce, Reduction::kMax, kUint8, kUint8),
      {.routine = {Routine::kSelect}, .values = kUint8, .flags = kBool},
      {.routine = {Routine::kReduce, Reduction::kSum, {}, 1}, .values = kUint8, .result = kUint8}};
  for (const int64_t count : {int64_t{1}, (int64_t{1} << 32) + 5, kMaxItems}) {
    for (const Variant& variant : variants) {
      std::vector arrays(5, Vector(count));
      arrays[0] = {kUint8, 2, {count, 1}, {1, 1}};
      const Recipe recipe = RecipeOf(variant, arrays, kHopper);
      EXPECT_LE(recipe.workspace_bytes, 10 * count);
      for (const Pass& pass : recipe.passes) {
        EXPECT_GE(pass.shape.grid[0], 1) << NameOf(variant.routine.kind);
        EXPECT_LT(pass.shape.grid[0], 1U << 31) << NameOf(variant.routine.kind);
      }
    }
  }
}

TEST(RecipeTest, ALongerArrayAsksForMoreThanThereIs) {
  const Recipe recipe =
      RecipeOf(Sort(kUint64, kNone), std::vector(2, Vector(kMaxItems + 1)), kHopper);
  EXPECT_EQ(recipe.workspace_bytes, kImpossibleBytes);
}

TEST(RecipeTest, EachDigitOfAHugeSortSweepsAllKeys) {
  const int64_t count = (int64_t{1} << 32) + 12345;
  const Recipe recipe = RecipeOf(Sort(kInt16, kNone), std::vector(2, Vector(count)), kHopper);
  const int64_t tile = kSweepThreads * SweepItems(2, 0);
  std::vector<int64_t> swept(2);
  Word turn = 0;
  for (const Pass& pass : std::span(recipe.passes).subspan(3)) {
    const auto c = ConstantsOf<SortConstants>(pass);
    EXPECT_EQ(c.portion * c.portion_items, swept.at(c.digit));
    EXPECT_EQ(c.turn, turn++ % 2);
    EXPECT_LT(c.portion_items, 1 << 30);
    EXPECT_LT(pass.shape.grid[0], c.state_rows);
    swept.at(c.digit) += pass.shape.grid[0] * tile;
  }
  EXPECT_EQ(swept, std::vector<int64_t>(2, CeilDivide(count, tile) * tile));
}

TEST(GeneratorTest, TypesOfOneSizeShareCodeOnlyWhereTheyActAlike) {
  const auto source = [](const Variant& variant) { return SourceOf(variant, kHopper); };
  EXPECT_TRUE(source(Sort(kInt32, kFloat64)) == source(Sort(kUint32, kInt64, true)));
  EXPECT_TRUE(source(Sort(kFloat16, kNone)) == source(Sort(kBfloat16, kNone)));
  EXPECT_FALSE(source(Sort(kInt32, kNone)) == source(Sort(kFloat32, kNone)));
  EXPECT_TRUE(source(SumByKey(kInt64, kInt32)) == source(SumByKey(kUint64, kUint32)));
  EXPECT_FALSE(source(SumByKey(kInt64, kInt32)) == source(SumByKey(kFloat64, kInt32)));
  EXPECT_FALSE(source(Folding(Routine::kReduce, Reduction::kSum, kInt8, kInt64)) ==
               source(Folding(Routine::kReduce, Reduction::kSum, kUint8, kInt64)));
  EXPECT_FALSE(source(Folding(Routine::kReduce, Reduction::kMin, kInt8, kInt8)) ==
               source(Folding(Routine::kReduce, Reduction::kMin, kUint8, kUint8)));
}

TEST(ClientFunctionTest, TellsStatementsFromExpressions) {
  for (const char* text :
       {"return a + b", "auto c = a; return c;", "if (a) { return a; } else { return b; } // }",
        "int n = 1'000; return n", "x -= 5; x > 0", "char c = '\"'; return c;"}) {
    EXPECT_TRUE(IsStatements(text)) << text;
  }
  for (const char* text :
       {"a + b;", "a + b;; // sum", "a /* return */ + b // return", "returned(a)", "int{a}",
        "[&] { return a; }() + b", R"("\" return"[a])", "/*", "\"\\", ""}) {
    EXPECT_FALSE(IsStatements(text)) << text;
  }
}

// The rest is NVRTC's work, in which a sanitizer has nothing to find.
#ifndef STFD_SANITIZER

TEST(NvrtcTest, EveryRoutineCompilesWithoutWarnings) {
  const std::vector<Variant> variants = {
      Folding(Routine::kReduce, Reduction::kAnd, kFloat64, kBool),
      {.routine = {Routine::kArgReduce, Reduction::kMin}, .values = kFloat16, .with_value = true},
      {.routine = {Routine::kSegmentedReduce, Reduction::kProduct},
       .values = kInt8,
       .result = kUint16,
       .offsets = kInt64},
      Folding(Routine::kScan, Reduction::kMax, kFloat32, kInt64),
      {.routine = {Routine::kScanByKey},
       .keys = kBfloat16,
       .values = kFloat16,
       .result = kFloat16,
       .source = "max(a, half(sqrt(b)))",
       .equal_source = "return floor(a) == floor(b);"},
      Sort(kBfloat16, kInt64),
      Sort(kBool, kNone),
      {.routine = {Routine::kSelect}, .values = kFloat16, .source = "isfinite(x)"},
      {.routine = {Routine::kHistogram}, .values = kUint64, .result = kInt32},
      {.routine = {Routine::kHistogram}, .values = kBfloat16, .result = kInt64},
      {.routine = {Routine::kHistogram}, .values = kInt8, .result = kUint32, .with_edges = true},
      {.routine = {Routine::kSpmv},
       .values = kBfloat16,
       .offsets = kInt32,
       .columns = kInt64,
       .with_beta = true}};
  constexpr uint32_t kOldestGpu = 75;
  std::vector<std::string> sources;
  sources.reserve(variants.size());
  for (const Variant& variant : variants) sources.push_back(SourceOf(variant, kOldestGpu));
  for (size_t i = 0; const Compiled& compiled : CompileInParallel(sources, kOldestGpu, 2)) {
    SCOPED_TRACE(NameOf(variants[i++].routine.kind));
    EXPECT_EQ(compiled.log, "");
    EXPECT_TRUE(compiled.cubin.find(kPassEntries[1]) != std::string::npos);
  }
}

TEST(NvrtcTest, VectorizedLoadsCompile) {
  const ScanTuning tuning{256, 12, LoadAlgorithm::kVectorized};
  const Compiled compiled = CompileOffline(SourceOf(SumByKey(kInt8, kFloat64), tuning), kHopper);
  EXPECT_FALSE(compiled.cubin.empty()) << compiled.log;
}

TEST(NvrtcTest, ErrorsPointAtTheClientsLines) {
  Variant scan = SumByKey(kInt32, kInt32);
  scan.source = "a +\nunknown";
  scan.equal_source = "if (a == b) return true;";
  const Compiled compiled = CompileOffline(SourceOf(scan, kHopper), kHopper);
  EXPECT_TRUE(compiled.cubin.empty());
  EXPECT_THAT(compiled.log, HasSubstr("operator(2): error: identifier \"unknown\""));
  EXPECT_THAT(compiled.log, ContainsRegex(R"(equal\(2\): error.*missing return)"));
}

TEST(PrecompiledTest, HoldsListedSourcesForGpusThatCanRunThem) {
  const auto image = [](const Variant& variant, uint32_t gpu) {
    return PrecompiledImage(SourceOf(variant, gpu), gpu).value_or("");
  };
  const Variant listed = Sort(kUint32, kFloat32, /*descending=*/true);
  EXPECT_TRUE(image(listed, kHopper).starts_with("\177ELF"));
  EXPECT_TRUE(image(listed, 86).starts_with("\177ELF"));
  EXPECT_FALSE(image(listed, 86) == image(listed, kHopper));
  EXPECT_FALSE(image(SumByKey(kUint64, kFloat64), kHopper).empty());
  EXPECT_TRUE(image(listed, 75).empty());
  EXPECT_TRUE(image(listed, 100).empty());
  EXPECT_TRUE(image(Sort(kInt8, kInt8), kHopper).empty());
}

#endif

}  // namespace
}  // namespace stfd::algorithms
