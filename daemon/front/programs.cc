#include "daemon/front/programs.h"

#include <set>

#include "daemon/base/errors.h"
#include "daemon/base/text.h"
#include "daemon/calls/inline_calls.h"
#include "daemon/channel/graph_decoder.h"
#include "daemon/channel/wire.h"
#include "daemon/compile/images.h"
#include "daemon/ir/limits.h"
#include "spdlog/spdlog.h"

namespace stfd {
namespace {

absl::Status NoKernels() {
  return Fail(ErrorKind::kUnsupported,
              "CUDA kernels need a GPU, and this daemon runs the host back end; map and "
              "parallel_for work on both");
}

static_assert(static_cast<int>(CodeOrigin::kStateFolder) == v1::CODE_ORIGIN_STATE_FOLDER);

// The engine needs none of it.
SourceUnit TakeSource(v1::LoadModule& module) {
  SourceUnit unit{
      .defines = {module.defines().begin(), module.defines().end()},
      .name_expressions = {module.name_expressions().begin(), module.name_expressions().end()},
      .name = module.source_name()};
  if (module.has_cuda_source()) unit.text = std::move(*module.mutable_cuda_source());
  for (v1::Header& header : *module.mutable_headers())
    unit.headers.push_back({header.name(), std::move(*header.mutable_text())});
  module.clear_defines();
  module.clear_headers();
  module.clear_name_expressions();
  return unit;
}

}  // namespace

Programs::Programs(Compiler& compiler, const ModuleStore::Options& store, uid_t user, Rights rights)
    : code_(compiler, store,
            [user, this](std::string_view text) {
              if (log_.Admit()) spdlog::warn("user {}: {}", user, text);
            }),
      archive_({store.state_folder, std::to_string(user), store.max_bytes}),
      user_(user),
      rights_(rights) {}

void Programs::Keep(uint64_t program, bool pinned) {
  if (const absl::Status kept = archive_.Keep(program, pinned); !kept.ok())
    spdlog::warn("user {}: a program is not kept: {}", user_, kept.message());
}

void Programs::Warm(const ProgramArchive::Entry& entry) {
  std::optional<state::KeptProgram> kept = archive_.Read(entry);
  v1::Prepare prepare;
  if (!kept || !prepare.mutable_graph()->ParseFromString(kept->graph_def()))
    return spdlog::warn("user {}: a kept program is damaged, or of a later release", user_);
  absl::Status warmed;
  for (v1::LoadModule& module : *kept->mutable_modules()) {
    channel::Code code;
    warmed.Update(CompileModule(module, code, nullptr));
  }
  channel::CompiledGraph compiled;
  warmed.Update(CompileGraph(prepare, compiled, nullptr));
  if (!warmed.ok())
    spdlog::debug("user {}: a kept program stays cold: {}", user_, Quoted(warmed.message()));
}

absl::Status Programs::Compile(channel::Request& request, CompileMeter& meter) {
  v1::SessionRequest& original = *request.mutable_original();
  if (original.has_load_module())
    return CompileModule(*original.mutable_load_module(), *request.mutable_module(), &meter);
  v1::Prepare& prepare = original.has_prepare()
                             ? *original.mutable_prepare()
                             : *original.mutable_command()->mutable_launch()->mutable_submit();
  RETURN_IF_ERROR(CheckLabels(prepare.labels()));
  const absl::Status compiled = CompileGraph(prepare, *request.mutable_graph(), &meter);
  prepare.clear_graph();
  return compiled.ok() ? compiled : Labelled(prepare.labels(), compiled);
}

channel::FusedCode Programs::Fuse(const channel::FusionOrder& order, CompileMeter& meter) {
  channel::FusedCode answer;
  answer.set_serial(order.serial());
  if ((!rights_.cuda && !rights_.host_code) ||
      std::cmp_greater(order.texts_size(), limits::kFusedKernels)) {
    return answer;
  }
  const auto modules = code_.CompileFused({order.texts().begin(), order.texts().end()}, &meter);
  if (!modules.ok()) {
    const ErrorKind kind = KindOf(modules.status());
    answer.set_try_later(kind == ErrorKind::kUnavailable || kind == ErrorKind::kQuotaExceeded);
    if (!answer.try_later() && log_.Admit())
      spdlog::warn("user {}: a graph stays unfused: {}", user_, Quoted(modules.status().message()));
    return answer;
  }
  for (const CodeStore::Code& module : *modules) {
    channel::Code& code = *answer.add_modules();
    code.set_digest(module.digest.Hex());
    code.set_image(module.compiled->image);
  }
  return answer;
}

absl::Status Programs::CheckRights(const Program& program) const {
  for (const Operation& operation : program.operations) {
    if (operation.first_task == Operation::kUnused) continue;
    if (operation.kind == OpKind::kKernel && !rights_.cuda)
      return InTask(operation.first_task, NoKernels());
    if (!rights_.host_code && operation.HasClientCode() &&
        (!rights_.cuda || operation.RunsOnHost())) {
      return InTask(operation.first_task,
                    Fail(ErrorKind::kPermissionDenied,
                         "on the host, and on the host back end, source text runs with the "
                         "daemon's rights, so this user needs --allow-host-code"));
    }
  }
  return absl::OkStatus();
}

absl::Status Programs::CompileGraph(v1::Prepare& prepare, channel::CompiledGraph& compiled,
                                    CompileMeter* meter) {
  if (!prepare.has_graph()) return Invalid("the request has no graph");
  RETURN_IF_ERROR(InlineCalls(*prepare.mutable_graph()));
  prepare.graph().SerializeToString(compiled.mutable_graph_def());
  const Digest digest = Digest::Of(compiled.graph_def());
  std::shared_ptr<const channel::CompiledGraph> known;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto* found = graphs_.Find(digest)) known = *found;
  }
  if (known != nullptr) {
    compiled.MergeFrom(*known);
    archive_.NoteGraph(FingerprintOf(digest), compiled);
    return absl::OkStatus();
  }

  ASSIGN_OR_RETURN(const Program program, DecodeGraph(prepare.graph()));
  RETURN_IF_ERROR(CheckRights(program));
  ASSIGN_OR_RETURN(const CodeStore::ProgramCode code, code_.CompileProgram(program, meter));
  // All but the graph's own bytes, which come with every request anyway.
  auto result = std::make_shared<channel::CompiledGraph>();
  result->set_digest(digest.Hex());
  size_t image_bytes = 0;
  for (const CodeStore::Code& module : code.modules) {
    RETURN_IF_ERROR(CheckLimit("bytes of compiled code in a graph",
                               image_bytes += module.compiled->image.size(),
                               limits::kMessageBytes));
    channel::Code& generated = *result->add_generated();
    generated.set_digest(module.digest.Hex());
    generated.set_image(module.compiled->image);
    generated.set_for_host(module.for_host);
  }
  result->mutable_device_code()->Assign(code.on_device.begin(), code.on_device.end());
  result->mutable_host_code()->Assign(code.on_host.begin(), code.on_host.end());
  std::set<Digest> client_modules;
  for (const Operation& operation : program.operations) {
    if (operation.kind == OpKind::kKernel && operation.first_task != Operation::kUnused &&
        client_modules.insert(operation.module).second) {
      result->add_client_modules(operation.module.Hex());
    }
  }
  compiled.MergeFrom(*result);
  archive_.NoteGraph(FingerprintOf(digest), compiled);
  const size_t bytes = result->SpaceUsedLong();
  const std::scoped_lock lock(mutex_);
  graphs_.Put(digest, std::move(result), bytes);
  return absl::OkStatus();
}

absl::Status Programs::CompileModule(v1::LoadModule& module, channel::Code& code,
                                     CompileMeter* meter) {
  const v1::LoadModule::CodeCase kind = module.code_case();
  if (kind == v1::LoadModule::CODE_NOT_SET) return Invalid("the module has no code");
  v1::LoadModule source;
  if (kind == v1::LoadModule::kCudaSource && archive_.keeps_any()) source = module;
  SourceUnit unit = TakeSource(module);
  if (kind == v1::LoadModule::kCudaSource) {
    if (!rights_.cuda) return NoKernels();
    ASSIGN_OR_RETURN(const CodeStore::Code compiled, code_.CompileModule(std::move(unit), meter));
    code.set_digest(compiled.digest.Hex());
    if (source.has_cuda_source()) archive_.NoteModule(code.digest(), std::move(source));
    code.set_image(compiled.compiled->image);
    code.set_compile_log(compiled.compiled->log);
    code.mutable_symbols()->insert(compiled.compiled->symbols.begin(),
                                   compiled.compiled->symbols.end());
    code.set_origin(static_cast<v1::CodeOrigin>(compiled.origin));
  } else {
    if (unit.HasOptions()) {
      return Invalid(
          "defines, headers, name expressions and a source name are for CUDA source, "
          "not for PTX, a cubin or a fatbin");
    }
    code.set_is_ptx(module.has_ptx());
    code.set_image(std::move(*(module.has_ptx()     ? module.mutable_ptx()
                               : module.has_cubin() ? module.mutable_cubin()
                                                    : module.mutable_fatbin())));
    RETURN_IF_ERROR(CheckLimit("bytes in a module", code.image().size(), limits::kModuleBytes));
    if (module.has_cubin()) RETURN_IF_ERROR(CheckCubin(code.image()));
    if (module.has_fatbin()) RETURN_IF_ERROR(CheckFatbin(code.image()));
    if (!rights_.cuda) return NoKernels();
    code.set_digest(Digest::Of(absl::StrCat("image ", kind)).With(code.image()).Hex());
  }
  module.clear_code();
  return absl::OkStatus();
}

}  // namespace stfd
