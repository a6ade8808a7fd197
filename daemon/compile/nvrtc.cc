#include "daemon/compile/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <ctime>
#include <string>
#include <string_view>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "daemon/base/errors.h"

#define STFD_NVRTC(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

namespace stfd {
namespace {

// Defines reach NVRTC as text in this header, and never as options. No client's can have its name.
constexpr const char* kDefinesHeader = "<defines>";

std::string DefinesText(const SourceUnit& unit) {
  std::string text;
  for (const std::string_view define : unit.defines) {
    const size_t equals = define.find('=');
    absl::StrAppend(&text, "#define ", define.substr(0, equals), " ",
                    equals == std::string_view::npos ? "1" : define.substr(equals + 1), "\n");
  }
  return text;
}

// As the program's name, NVRTC would take it for a path and search its folder.
std::string NamedText(const SourceUnit& unit) {
  if (unit.name.empty()) return unit.text;
  return absl::StrCat("#line 1 \"",
                      absl::StrReplaceAll(unit.name, {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"\n",
                      unit.text);
}

}  // namespace

absl::StatusOr<void*> LoadNvrtc(const std::filesystem::path& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  if (library == nullptr) return Fail(ErrorKind::kUnavailable, "cannot load NVRTC: ", dlerror());
  // NVRTC asks for this by name when it compiles, and gets the one that is loaded.
  int major = 0, minor = 0;
  STFD_NVRTC(nvrtcVersion)(&major, &minor);
  const std::string builtins = absl::StrCat("libnvrtc-builtins.so.", major, ".", minor);
  std::error_code ignored;
  const auto beside = std::filesystem::canonical(path, ignored).replace_filename(builtins);
  if (dlopen(beside.c_str(), RTLD_NOW) == nullptr && dlopen(builtins.c_str(), RTLD_NOW) == nullptr)
    return Fail(ErrorKind::kUnavailable, "cannot load NVRTC: ", dlerror());
  tzset();  // For __TIME__.
  return library;
}

absl::Status CompileWithNvrtc(void* library, const Toolchain& nvrtc, const SourceUnit& unit,
                              CompiledCode& code) {
  const auto check = [library](nvrtcResult result) {
    return result == NVRTC_SUCCESS
               ? absl::OkStatus()
               : Fail(ErrorKind::kCompileFailed, STFD_NVRTC(nvrtcGetErrorString)(result));
  };

  const std::string defines = DefinesText(unit);
  std::vector<const char*> names = {kDefinesHeader}, texts = {defines.c_str()}, options;
  for (const SourceUnit::Header& header : unit.headers) {
    names.push_back(header.name.c_str());
    texts.push_back(header.text.c_str());
  }
  options.reserve(nvrtc.options.size() + 3);
  for (const std::string& option : nvrtc.options) options.push_back(option.c_str());
  if (unit.assembler_keeps_rounding) options.push_back("--ptxas-options=--fmad=false");
  if (!defines.empty()) options.insert(options.end(), {"--pre-include", kDefinesHeader});

  nvrtcProgram program = nullptr;
  RETURN_IF_ERROR(check(STFD_NVRTC(nvrtcCreateProgram)(&program, NamedText(unit).c_str(), "source",
                                                       static_cast<int>(names.size()), texts.data(),
                                                       names.data())));
  const absl::Cleanup destroy = [&] { STFD_NVRTC(nvrtcDestroyProgram)(&program); };
  for (const std::string& expression : unit.name_expressions)
    RETURN_IF_ERROR(check(STFD_NVRTC(nvrtcAddNameExpression)(program, expression.c_str())));
  const nvrtcResult compiled =
      STFD_NVRTC(nvrtcCompileProgram)(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  if (STFD_NVRTC(nvrtcGetProgramLogSize)(program, &size) == NVRTC_SUCCESS && size > 1) {
    code.log.resize(size - 1);
    STFD_NVRTC(nvrtcGetProgramLog)(program, code.log.data());
  }
  RETURN_IF_ERROR(check(compiled));

  for (const std::string& expression : unit.name_expressions) {
    const char* symbol = nullptr;
    RETURN_IF_ERROR(check(STFD_NVRTC(nvrtcGetLoweredName)(program, expression.c_str(), &symbol)));
    code.symbols[expression] = symbol;
  }
  RETURN_IF_ERROR(check(STFD_NVRTC(nvrtcGetCUBINSize)(program, &size)));
  code.image.resize(size);
  return check(STFD_NVRTC(nvrtcGetCUBIN)(program, code.image.data()));
}

}  // namespace stfd
