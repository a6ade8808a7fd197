#include "daemon/front/reflection.h"

#include <algorithm>
#include <vector>

#include "daemon/base/errors.h"
#include "daemon/front/reflection.pb.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpcpp/impl/proto_utils.h"

namespace stfd {
namespace {

namespace reflection = grpc::reflection::v1;
using google::protobuf::FileDescriptor;

// With all that it imports.
void DescribeFile(const FileDescriptor* first, reflection::FileDescriptorResponse& response) {
  std::vector files = {first};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto file;
    files[next]->CopyTo(&file);
    response.add_file_descriptor_proto(file.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      if (const FileDescriptor* used = files[next]->dependency(i);
          std::ranges::count(files, used) == 0)
        files.push_back(used);
    }
  }
}

reflection::ServerReflectionResponse Reflect(const reflection::ServerReflectionRequest& request) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  reflection::ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) {
    DescribeFile(file, *response.mutable_file_descriptor_response());
  } else if (request.has_list_services()) {
    for (const char* name :
         {"grpc.health.v1.Health", "stfd.v1.AdminService", "stfd.v1.RuntimeService"})
      response.mutable_list_services_response()->add_service()->set_name(name);
  } else if (request.has_all_extension_numbers_of_type()) {
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(grpc::StatusCode::NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file or symbol");
  }
  return response;
}

class ReflectionCall final : public grpc::ServerGenericBidiReactor {
 public:
  ReflectionCall(std::string_view method, Throttle& throttle) : throttle_(throttle) {
    if (method == "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" ||
        method == "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo") {
      StartRead(&bytes_);
    } else {
      Finish({grpc::StatusCode::UNIMPLEMENTED, ""});
    }
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    constexpr size_t kLargestRequest = 4096;
    absl::Status admitted =
        CheckLimit("bytes in a reflection request", bytes_.Length(), kLargestRequest);
    if (admitted.ok()) admitted = throttle_.AdmitAdminCall();
    if (!admitted.ok())
      return Finish({grpc::StatusCode::RESOURCE_EXHAUSTED, std::string(admitted.message())});
    reflection::ServerReflectionRequest request;
    grpc::Status status =
        grpc::SerializationTraits<decltype(request)>::Deserialize(&bytes_, &request);
    if (bool owned = false; status.ok()) {
      status = grpc::SerializationTraits<reflection::ServerReflectionResponse>::Serialize(
          Reflect(request), &bytes_, &owned);
    }
    status.ok() ? StartWrite(&bytes_) : Finish(status);
  }

  void OnWriteDone(bool ok) override {
    bytes_.Clear();
    ok ? StartRead(&bytes_) : Finish(grpc::Status::CANCELLED);
  }

  void OnDone() override { delete this; }

  Throttle& throttle_;
  grpc::ByteBuffer bytes_;
};

}  // namespace

grpc::ServerGenericBidiReactor* ReflectionService::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  return new ReflectionCall(context->method(), throttle_);
}

}  // namespace stfd
