// Views and library tasks, as far as they need no daemon.
#include "client/cpp/library_task.h"
#include "gtest/gtest.h"
#include "posix/gpu_uuid.h"
#include "stfd/v1/graph.pb.h"

namespace stfd::detail {
namespace {

TEST(Views, TheLastTileAlongAnAxisIsSmaller) {
  const View<float> matrix(1, 0, {5, 7});
  EXPECT_EQ(matrix.tile({1, 0}, {2, 3}), View<float>(1, 4 * 14, {2, 3}, {7, 1}));
  EXPECT_EQ(matrix.tile({2, 2}, {2, 3}), View<float>(1, 4 * 34, {1, 1}, {7, 1}));
  EXPECT_EQ(matrix.transposed().tile({1, 0}, {4, 9}), View<float>(1, 4 * 4, {3, 5}, {1, 7}));
  EXPECT_THROW(matrix.tile({1, 0}, {5, 3}), Error);
  EXPECT_THROW(matrix.tile({-1, 0}, {2, 3}), Error);
  EXPECT_THROW(matrix.tile({0, 0}, {2, 0}), Error);
  EXPECT_THROW(matrix.tile({0}, {2, 3}), Error);
}

TEST(Views, TwoAxesChangePlaces) {
  const View<float> batch(1, 0, {2, 3, 4});
  EXPECT_EQ(batch.transposed(1, 2), View<float>(1, 0, {2, 4, 3}, {12, 1, 4}));
  EXPECT_THROW(batch.transposed(1, 3), Error);
}

void AddScan(GraphBuilder& graph, const Argument& initial, DataType type) {
  LibraryTask task(graph);
  task.library().mutable_scan();
  task.AddNumber("initial", initial, type);
  task.Finish();
}

TEST(LibraryTasks, LiteralsGetTheRoutinesTypeAndParamsKeepTheirs) {
  GraphBuilder graph("");
  const Param param{graph.AddNamed("p", ScalarSlot(0, DataType::kInt8))};
  AddScan(graph, 1, DataType::kFloat32);
  AddScan(graph, Size(2), DataType::kFloat32);
  AddScan(graph, param, DataType::kFloat32);
  v1::GraphDef sent;
  graph.Export(sent);
  const auto type_in = [&](int task) {
    return sent.slots(sent.tasks(task).arguments(0)).scalar().type();
  };
  EXPECT_EQ(type_in(0), v1::DATA_TYPE_FLOAT32);
  EXPECT_EQ(type_in(1), v1::DATA_TYPE_FLOAT32);
  EXPECT_EQ(type_in(2), v1::DATA_TYPE_INT8);
  EXPECT_EQ(sent.operations_size(), 2) << "the first two are equal";

  EXPECT_THROW(AddScan(graph, rw(View<float>(1, 0, {})), DataType::kFloat32), Error);
  EXPECT_THROW(AddScan(graph, Scalar::bytes_of(1.0F), DataType::kFloat32), Error);
}

TEST(LibraryTasks, ACallerNeedsTheFeatureToo) {
  GraphBuilder callee(""), caller("");
  caller.AddCall(callee, {});
  EXPECT_FALSE(caller.uses_library());
  AddScan(callee, 1, DataType::kInt32);
  caller.AddCall(callee, {});
  EXPECT_TRUE(caller.uses_library());
}

TEST(GpuUuid, IsWrittenAsByNvidiaSmi) {
  constexpr std::string_view kBytes =
      "\x01\x23\x45\x67\x89\xab\xcd\xef\xfe\xdc\xba\x98\x76\x54\x32\x10";
  EXPECT_EQ(posix::GpuUuid(std::span(kBytes).first<16>()),
            "GPU-01234567-89ab-cdef-fedc-ba9876543210");
}

TEST(Building, TheKeyOfAGraphHasAllFieldsOfItsDefinition) {
  // GraphBuilder::Key lists them.
  EXPECT_EQ(v1::GraphDef::descriptor()->field_count(), 5);
  EXPECT_EQ(v1::Task::descriptor()->field_count(), 4);
  EXPECT_EQ(v1::TokenUse::descriptor()->field_count(), 2);
}

}  // namespace
}  // namespace stfd::detail
