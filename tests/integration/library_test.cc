// Library operations and the options of LoadModule, as no client library would send them.
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/integration/fixture.h"

namespace stfd::test {
namespace {

class RawLibraryTest : public SessionTest {
 protected:
  // Each argument is a float32 view, by the rest of its fields, or else a float64 number.
  v1::SessionResponse Launch(const std::string& routine,
                             const std::vector<std::string>& arguments) {
    v1::SessionRequest request = ParseRequest(Substitute(
        "command { $0 }",
        SubmitCommand(Substitute("graph { operations { library { $0 } } tasks {} }", routine))));
    auto& submit = *request.mutable_command()->mutable_launch()->mutable_submit();
    for (const std::string& argument : arguments) {
      v1::Binding& binding = *submit.add_bindings();
      binding.set_index(submit.graph().slots_size());
      submit.mutable_graph()->mutable_tasks(0)->add_arguments(binding.index());
      v1::Slot& slot = *submit.mutable_graph()->add_slots();
      if (argument.empty()) {
        slot.mutable_scalar()->set_type(v1::DATA_TYPE_FLOAT64);
        binding.mutable_scalar()->set_real(1);
        continue;
      }
      binding = ParseRequest(Substitute("prepare { bindings { index: $0 view { buffer: $1 "
                                        "type: DATA_TYPE_FLOAT32 $2 } } }",
                                        binding.index(), NewBuffer(session_, 64), argument))
                    .prepare()
                    .bindings(0);
      slot.mutable_data()->set_type(v1::DATA_TYPE_FLOAT32);
      for (int axis = 0; axis < binding.view().shape_size(); ++axis)
        slot.mutable_data()->add_shape();
    }
    request.mutable_command()->set_sequence(session_.NextSequence());
    return session_.Call(request);
  }
};

TEST_F(RawLibraryTest, AnOperationThatLacksAPartOrHasOneTooManyIsRefused) {
  const std::string vector = "shape: 2";
  const std::string single = "offset_bytes: 0";
  const std::string matrix = "shape: [2, 2]";
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
      {"reduce {}", {vector, single}},
      {"reduce { reduction: 8 }", {vector, single}},
      {"reduce { reduction: REDUCTION_SUM axis: 4294967295 }", {vector, single}},
      {"reduce { reduction: REDUCTION_SUM }", {vector}},
      {"reduce { reduction: REDUCTION_SUM }", {vector, ""}},
      {"reduce { reduction: REDUCTION_SUM }", {vector, single, ""}},
      {"scan {}", {vector, vector}},
      {"scan { reduction: REDUCTION_UNSPECIFIED }", {vector, vector}},
      {"scan { reduction: REDUCTION_SUM with_initial: true }", {vector, vector}},
      {"scan_by_key {}", {vector, vector, vector}},
      {"sort { with_values: true }", {vector, vector}},
      {"matmul { activation: -1 }", {matrix, matrix, matrix, ""}},
      {"matmul { with_bias: true }", {matrix, matrix, matrix, ""}},
      {"matmul {}", {matrix, matrix, matrix}},
      {"potrf {}", {}},
      {"potrf {} } parameters { name: 'a' mode: ACCESS_MODE_READ", {matrix}},
      {"potrf {} } places { host {} } places { host {}", {matrix}}};
  for (const auto& [routine, arguments] : cases) {
    const v1::SessionResponse response = Launch(routine, arguments);
    EXPECT_THAT(response, IsRefused(v1::ERROR_CODE_INVALID_ARGUMENT)) << routine;
    EXPECT_TRUE(response.error().has_task()) << routine;
  }
  // That is how a routine of a later version arrives.
  EXPECT_THAT(Launch("", {matrix}), testing::AnyOf(IsRefused(v1::ERROR_CODE_UNSUPPORTED),
                                                   IsRefused(v1::ERROR_CODE_INVALID_ARGUMENT)));
  EXPECT_THAT(Launch("matmul {}", {matrix, matrix, matrix, ""}), IsDone());
}

// Empty and broadcast views have any extents in a few bytes.
TEST_F(RawLibraryTest, AVastExtentIsRefusedOrNeedsNoWork) {
  for (const char* vast : {"17179869184", "1152921504606846976"}) {
    const auto with = [&](const char* view) { return Substitute(view, vast); };
    const std::string wide = with("shape: [2, $0] strides: [0, 0]");
    const std::string none_wide = with("shape: [0, $0]");
    const std::string none_tall = with("shape: [$0, 0]");
    const std::vector<std::pair<std::string, std::vector<std::string>>> cases = {
        {"reduce { reduction: REDUCTION_SUM axis: 1 }", {none_wide, "shape: 0"}},
        {"reduce { reduction: REDUCTION_SUM }", {none_tall, "offset_bytes: 0"}},
        {"reduce { reduction: REDUCTION_SUM }",
         {with("shape: [64, $0] strides: [0, 0]"), "offset_bytes: 0"}},
        {"matmul {}", {wide, with("shape: [$0, 2] strides: [0, 1]"), "shape: [2, 2]", ""}},
        {"matmul {}", {none_wide, none_tall, "shape: [0, 0]", ""}},
        {"matmul {}",
         {with("shape: [1, 1] strides: [$0, 1]"), "shape: [1, 1]",
          with("shape: [1, 1] strides: [1, $0]"), ""}},
        {"syrk {}", {wide, "shape: [2, 2]", "", ""}},
        {"trsm {}", {"shape: [0, 0]", none_wide, ""}}};
    for (const auto& [routine, arguments] : cases) {
      EXPECT_THAT(Launch(routine, arguments).error().code(),
                  testing::AnyOf(v1::ERROR_CODE_UNSPECIFIED, v1::ERROR_CODE_INVALID_ARGUMENT,
                                 v1::ERROR_CODE_LIMIT_EXCEEDED, v1::ERROR_CODE_OUT_OF_MEMORY))
          << routine << " of " << arguments[0];
    }
  }
}

TEST_F(RawLibraryTest, TheUsersTextHasTheLimitOfAllSource) {
  const std::string text(session_.welcome().limits().source_bytes() + 1, 'a');
  for (const char* routine : {"scan_by_key { scan { source: '$0' } }",
                              "scan_by_key { scan { source: 'a' } equal_source: '$0' }"}) {
    EXPECT_THAT(Launch(Substitute(routine, text), std::vector<std::string>(3, "shape: 2")),
                IsRefused(v1::ERROR_CODE_LIMIT_EXCEEDED));
  }
}

// Without a GPU the daemon may refuse a module before it looks at the options.
TEST_F(RawLibraryTest, NoOptionOfAModuleEndsTheSession) {
  const auto expect_refused = [&](const std::string& options, v1::ErrorCode code) {
    EXPECT_THAT(session_.Call(Substitute("load_module { cuda_source: '// Nothing.' $0 }", options)),
                testing::AnyOf(IsRefused(code), IsRefused(v1::ERROR_CODE_UNSUPPORTED)))
        << options.substr(0, 80);
  };
  for (const char* options :
       {"defines: ''", "defines: '=1'", "defines: 'A=1\\n#error'", "defines: 'A\\0B'", "headers {}",
        "headers { name: '../a.h' }", "headers [{ name: 'a.h' }, { name: 'a.h' }]",
        "headers { name: 'a.h' text: '\\0' }", "name_expressions: ''", "source_name: 'a\\nb'"})
    expect_refused(options, v1::ERROR_CODE_INVALID_ARGUMENT);
  for (const char* field :
       {"defines: 'A$0'", "name_expressions: 'f$0'", "headers { name: 'a$0' }"}) {
    std::string many;
    for (int i = 0; i < 5000; ++i) absl::StrAppend(&many, Substitute(field, i), " ");
    expect_refused(many, v1::ERROR_CODE_LIMIT_EXCEEDED);
    expect_refused(Substitute(field, std::string(1 << 17, 'a')), v1::ERROR_CODE_LIMIT_EXCEEDED);
  }
  EXPECT_THAT(session_.Call("load_module { defines: 'A' }"),
              IsRefused(v1::ERROR_CODE_INVALID_ARGUMENT));
  EXPECT_THAT(session_.Run(WriteCommand(NewBuffer(session_), "a")), IsDone());
}

}  // namespace
}  // namespace stfd::test
