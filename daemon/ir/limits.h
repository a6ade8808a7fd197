// What clients must stay within. docs/protocol.md lists these.
#pragma once

#include <cstdint>

namespace stfd::limits {

inline constexpr uint64_t kMessageBytes = 128 << 20;
inline constexpr uint64_t kChunkBytes = 4 << 20;
inline constexpr uint64_t kModuleBytes = 64 << 20;
inline constexpr uint64_t kSourceBytes = 4 << 20;
inline constexpr uint64_t kNameBytes = 256;
inline constexpr uint64_t kKernelNameBytes = 16 << 10;

inline constexpr uint32_t kTasks = 1'000'000;
inline constexpr uint32_t kSlots = 1'000'000;
inline constexpr uint32_t kArguments = 8'000'000;  // Of all tasks of a graph together.
inline constexpr uint32_t kSourceTexts = 1024;     // Different ones, in a graph.
inline constexpr uint32_t kFusedKernels = 64;      // Of a graph. Further tasks stay apart.
inline constexpr uint32_t kRank = 6;
inline constexpr uint32_t kSourceParameters = 32;
inline constexpr uint32_t kKernelParameters = 256;
inline constexpr uint32_t kClusterExtent = 255;
inline constexpr uint32_t kStructBytes = 4096;
inline constexpr uint64_t kScalarBytes = 64 << 20;  // Of all scalar slots of a graph together.
inline constexpr uint32_t kInlineTransfers = 256;   // Inputs and outputs of one launch.

inline constexpr uint32_t kFencePoints = 64;     // Waits and signals of one command.
inline constexpr uint32_t kLibraryCalls = 4096;  // Different ones, in a launch.
inline constexpr uint32_t kMatrixExtent = 2'147'483'647;
inline constexpr uint32_t kHistogramBins = 1 << 30;
// Of a module's source. Its headers count towards kSourceBytes.
inline constexpr uint32_t kDefines = 1024;
inline constexpr uint32_t kHeaders = 1024;
inline constexpr uint32_t kNameExpressions = 1024;
inline constexpr uint32_t kLoops = 65'536;
inline constexpr uint32_t kLoopDepth = 16;
inline constexpr uint32_t kSectionDepth = 64;
inline constexpr uint32_t kPieces = 4096;      // Of one split task.
inline constexpr uint32_t kNodes = 4'000'000;  // Of a Plan, with its pieces and transfers.
inline constexpr uint32_t kDrawnNodes = 20'000;
inline constexpr uint64_t kDrawingBytes = 16 << 20;
inline constexpr uint64_t kTemporaryBytes = uint64_t{1} << 40;
inline constexpr uint32_t kSharedBuffers = 65'536;  // Per user.
inline constexpr uint32_t kJoinedAllocations = 4096;
inline constexpr uint64_t kRangeBytes = uint64_t{1} << 40;  // See VmmMemory.range_offset_bytes.
inline constexpr uint64_t kCompileSeconds = 120;
inline constexpr uint64_t kCompilerMemoryBytes = uint64_t{4} << 30;

// Rows of statistics, per user.
inline constexpr uint32_t kCallSites = 1024;
inline constexpr uint32_t kDepartedClients = 64;

inline constexpr uint32_t kOperatorPins = 4096;  // Per trust domain.

// Per client.
inline constexpr uint32_t kRequestsInFlight = 256;
inline constexpr uint32_t kTickets = 256;
inline constexpr uint32_t kBuffers = 1'000'000;
inline constexpr uint32_t kModules = 4096;
inline constexpr uint32_t kFences = 4096;
inline constexpr uint32_t kPreparedGraphs = 16'384;
inline constexpr uint32_t kUnfinishedCommands = 1024;  // Twice what both transports have in flight.
inline constexpr uint32_t kWeight = 1000;

inline constexpr uint32_t kFencesOfDomain = 1 << 20;

}  // namespace stfd::limits
