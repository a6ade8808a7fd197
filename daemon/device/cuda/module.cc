#include "daemon/device/cuda/module.h"

#include <vector>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/errors.h"

namespace stfd::cuda {
namespace {

// Collects what the driver's compiler and loader have to say.
class JitLog {
 public:
  static constexpr unsigned kOptions = 2;

  CUjit_option* options() { return options_.data(); }
  void** values() { return values_.data(); }

  absl::Status Explain(Context context, const absl::Status& error) const {
    const ErrorKind kind = KindOf(error);
    if (error.ok() || kind == ErrorKind::kEngineLost || kind == ErrorKind::kOutOfMemory)
      return error;
    int version = 0;
    Api().cuDriverGetVersion(&version);
    return CompileError(
        absl::StrCat("the module does not load: ", error.message(),
                     ". This daemon takes machine code for sm_", context.ComputeCapability(),
                     ", and PTX for that or older from CUDA ", version / 1000, ".",
                     version % 1000 / 10, " or older"),
        text_.substr(0, text_.find('\0')));
  }

 private:
  std::string text_ = std::string(16384, '\0');
  std::array<CUjit_option, kOptions> options_ = {CU_JIT_ERROR_LOG_BUFFER,
                                                 CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, kOptions> values_ = {text_.data(), reinterpret_cast<void*>(text_.size())};
};

uint32_t AttributeOf(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  Api().cuFuncGetAttribute(&value, attribute, function);
  return value;
}

class CudaModule final : public Module {
 public:
  CudaModule(Context context, CUmodule module) : context_(context), module_(module) {}
  ~CudaModule() override {
    context_.MakeCurrent();
    Api().cuModuleUnload(module_);
  }

  std::span<const Kernel> kernels() const override { return kernels_; }

  absl::Status FindKernels(const Digest& digest) {
    unsigned count = 0;
    RETURN_IF_ERROR(CU(cuModuleGetFunctionCount, &count, module_));
    if (count == 0) return absl::OkStatus();
    std::vector<CUfunction> handles(count);
    RETURN_IF_ERROR(CU(cuModuleEnumerateFunctions, handles.data(), count, module_));
    CUdeviceptr marker = 0;
    generated_ = Api().cuModuleGetGlobal(&marker, nullptr, module_, "stfd_entries_are_gated") ==
                 CUDA_SUCCESS;
    functions_.reserve(count);  // Kernels point into it.
    for (CUfunction handle : handles) RETURN_IF_ERROR(Add(digest, handle));
    return absl::OkStatus();
  }

 private:
  absl::Status Add(const Digest& digest, CUfunction handle) {
    const char* name = nullptr;
    RETURN_IF_ERROR(CU(cuFuncLoad, handle));
    RETURN_IF_ERROR(CU(cuFuncGetName, &name, handle));

    // Clients share the function, so it opts in to all that a launch may ask for.
    const int max_shared =
        context_.Attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) -
        static_cast<int>(AttributeOf(handle, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
    RETURN_IF_ERROR(CU(cuFuncSetAttribute, handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                       max_shared));
    if (context_.Attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0) {
      RETURN_IF_ERROR(
          CU(cuFuncSetAttribute, handle, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    }
    functions_.push_back({handle,
                          AttributeOf(handle, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
                          static_cast<uint32_t>(max_shared),
                          {AttributeOf(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                           AttributeOf(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                           AttributeOf(handle, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)}});

    Kernel kernel{.name = name,
                  .id = digest.With(name),
                  .handle = &functions_.back(),
                  .place = context_.place};
    size_t offset = 0;
    size_t bytes = 0;
    while (Api().cuFuncGetParamInfo(handle, kernel.parameters.size(), &offset, &bytes) ==
           CUDA_SUCCESS) {
      kernel.parameters.push_back({static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes)});
    }
    if (generated_ && kernel.parameters.size() == 2 &&
        kernel.parameters[1].bytes == sizeof(uint64_t)) {
      functions_.back().gated = true;
      kernel.parameters.pop_back();
    }
    kernels_.push_back(std::move(kernel));
    return absl::OkStatus();
  }

  Context context_;
  CUmodule module_;
  bool generated_ = false;
  std::vector<Function> functions_;
  std::vector<Kernel> kernels_;
};

}  // namespace

absl::StatusOr<std::string> Assemble(Context context, const std::string& ptx) {
  context.MakeCurrent();
  JitLog log;
  CUlinkState link = nullptr;
  RETURN_IF_ERROR(CU(cuLinkCreate, JitLog::kOptions, log.options(), log.values(), &link));
  const absl::Cleanup destroy = [&] { Api().cuLinkDestroy(link); };
  RETURN_IF_ERROR(
      log.Explain(context, CU(cuLinkAddData, link, CU_JIT_INPUT_PTX, const_cast<char*>(ptx.c_str()),
                              ptx.size() + 1, "module.ptx", 0, nullptr, nullptr)));
  void* image = nullptr;
  size_t size = 0;
  RETURN_IF_ERROR(log.Explain(context, CU(cuLinkComplete, link, &image, &size)));
  return std::string(static_cast<const char*>(image), size);
}

absl::StatusOr<std::unique_ptr<Module>> Load(Context context, const Digest& digest,
                                             const std::string& image) {
  context.MakeCurrent();
  JitLog log;
  CUmodule handle = nullptr;
  RETURN_IF_ERROR(log.Explain(context, CU(cuModuleLoadDataEx, &handle, image.c_str(),
                                          JitLog::kOptions, log.options(), log.values())));
  auto module = std::make_unique<CudaModule>(context, handle);
  RETURN_IF_ERROR(log.Explain(context, module->FindKernels(digest)));
  return module;
}

}  // namespace stfd::cuda
