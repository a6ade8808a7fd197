// syrk, trsm and potrf.
#include <string>
#include <utility>
#include <vector>

#include "tests/conformance/library/dice.h"
#include "tests/conformance/library/fixture.h"
#include "tests/conformance/library/linear_algebra.h"
#include "tests/support/work.h"

namespace stfd::test {
namespace {

constexpr Triangle kTriangles[] = {Triangle::kLower, Triangle::kUpper};
constexpr DataType kSolverTypes[] = {kFloat32, kFloat64};

// With its first and its last array in each order.
void AddInEachOrder(Cases& cases, const Case& test) {
  using enum Layout;
  for (const std::vector<Layout>& layouts :
       {std::vector{kDense}, {kTransposedTile}, {kTile, kTransposed}, {kTransposed, kTile}})
    cases.push_back(LaidOut(test, layouts));
}

TEST_P(Library, SyrkUpdatesOneTriangleInEitherOrder) {
  Dice dice(21);
  Cases cases;
  for (const DataType type : kSolverTypes) {
    for (const Triangle triangle : kTriangles) {
      for (const auto& [n, k] : {std::pair{0, 3}, {1, 1}, {5, 0}, {6, 1}, {7, 19}, {70, 9}})
        AddInEachOrder(cases, SyrkCase(dice, type, n, k, triangle, -2, 0.5));
      for (const int k : {0, 4}) {
        Case overwriting = SyrkCase(dice, type, 6, k, triangle, 1, 0);
        overwriting.arrays[1] = Blank(type, {6, 6});
        AddInEachOrder(cases, overwriting);
      }
      Case fine = SyrkCase(dice, type, on_gpu() ? 264 : 20, 64, triangle, 0.1, 1);
      fine.arrays[0] = dice.Fractions(type, fine.arrays[0].shape);
      cases.push_back(Within(20 * Epsilon(type), std::move(fine)));
    }
  }
  RunEach(cases);
}

TEST_P(Library, TrsmSolvesOnEitherSideWithEitherTriangleInEitherOrder) {
  Dice dice(22);
  Cases cases;
  for (const Triangle triangle : kTriangles) {
    for (const Side side : {Side::kLeft, Side::kRight}) {
      for (const DataType type : kSolverTypes) {
        for (const bool unit : {false, true})
          AddInEachOrder(cases, TrsmCase(dice, type, 7, 10, triangle, side, unit, -1.5));
        const int64_t order = on_gpu() ? 290 : 70;
        const bool left = side == Side::kLeft;
        AddInEachOrder(cases, TrsmCase(dice, type, left ? order : 5, left ? 5 : order, triangle,
                                       side, false, 1));
      }
      for (const auto& [m, n] : {std::pair{0, 3}, {3, 0}, {1, 1}, {1, 4}, {4, 1}})
        AddInEachOrder(cases, TrsmCase(dice, kFloat64, m, n, triangle, side, false, 2));
    }
  }
  RunEach(cases);
}

TEST_P(Library, PotrfFactorsEitherTriangleInEitherOrderAndLeavesTheOther) {
  Dice dice(23);
  Cases cases;
  for (const DataType type : kSolverTypes) {
    for (const Triangle triangle : kTriangles) {
      for (const int n : {0, 1, 2, 32, 33, on_gpu() ? 515 : 70})
        AddInEachOrder(cases, PotrfCase(dice, type, n, triangle));
    }
  }
  RunEach(cases);
}

TEST_P(Library, AMatrixThatIsNotPositiveDefiniteFailsItsLaunchAndNoOther) {
  constexpr int64_t kOrder = 40;
  Dice dice(24);
  for (const auto& [type, triangle] :
       {std::pair{kFloat64, Triangle::kLower}, {kFloat32, Triangle::kUpper}}) {
    const Case good = PotrfCase(dice, type, kOrder, triangle);
    Cases bad;
    for (const Layout layout : {Layout::kDense, Layout::kTransposedTile}) {
      const auto add = [&](int64_t i, int64_t j, Real value) {
        Case& test = bad.emplace_back(LaidOut(good, {layout}));
        test.task.name += " with " + std::to_string(value) + " in row " + std::to_string(i);
        test.arrays[0].values[i * kOrder + j] = test.arrays[0].values[j * kOrder + i] = value;
      };
      add(0, 0, 0);
      add(kOrder - 1, kOrder - 1, -1);
      add(35, 3, 100);
      add(0, 0, kNan);
      add(kOrder - 1, 2, kNan);
    }
    ExpectFailures(good, bad, ErrorCode::kNotPositiveDefinite);
  }
}

TEST_P(Library, TheErrorNamesTheFirstTaskAndMinorThatAreNotPositiveDefinite) {
  Dice dice(25);
  const Case good = PotrfCase(dice, kFloat64, 50, Triangle::kLower);
  ForEach({good, LaidOut(good, {Layout::kTransposed})}, [](Trial& trial, const Case& test) {
    const auto failing_at = [&](int64_t order) {
      Tensor matrix = test.arrays[0];
      matrix.values[(order - 1) * 51] = -1;
      return trial.Upload(matrix, test.layouts[0]);
    };
    const AnyView work = trial.Upload(test)[0];
    Graph graph;
    graph.potrf(work);
    graph.potrf(failing_at(37));
    graph.potrf(failing_at(12));
    RequireRefusal({ErrorCode::kNotPositiveDefinite, 1, "37"},
                   [&] { trial.client().submit(graph).wait(); });

    // Only the first round fails, and the later ones must not cover that up.
    const AnyView next = failing_at(23);
    const AnyView fine = trial.Upload(test)[0];
    Graph loop;
    loop.repeat(3, [&] {
      loop.copy(next, work);
      loop.copy(fine, next);
      loop.potrf(work);
    });
    RequireRefusal({ErrorCode::kNotPositiveDefinite, 3, "23"},
                   [&] { trial.client().submit(loop).wait(); });
    trial.client().submit(CopyGraph(fine, next));
    EXPECT_EQ(trial.client().submit(loop).wait().loops.at(0).rounds, 3U);
  });
}

}  // namespace
}  // namespace stfd::test
