// The daemon's answers as tables. Their layout may change; scripts use --json.
#pragma once

#include <string>

#include "stfd/v1/inspection.pb.h"

namespace stfd::ctl {

std::string Report(const v1::GetStatusResponse& status);
std::string Report(const v1::GetQuotasResponse& ledger);
std::string Report(const v1::CheckUpResponse& found);
std::string Report(const v1::CancelClientResponse& cancelled);
std::string Report(const v1::DrainResponse& drain);

}  // namespace stfd::ctl
