// Random calls of linear algebra, and their results by plain loops.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "daemon/ir/node.h"

namespace stfd::testing {

// Gives the call random layouts, alignments, triangles and so on. It keeps the routine, the types,
// the extents, the side and the place.
LibraryCall Vary(LibraryCall call, std::mt19937& random);

std::string Describe(const LibraryCall& call);

// The memory of one node. Whatever the call must not read holds NaN.
class AlgebraCase {
 public:
  // `address` is aligned to 16 bytes.
  AlgebraCase(const LibraryCall& call, uint64_t address, double alpha, double beta,
              std::mt19937& random);

  // Without a workspace or a violation.
  const LibraryNode& node() const { return node_; }
  // What belongs at `address` before it runs.
  const std::vector<uint64_t>& words() const { return words_; }

  // What is wrong with these words afterwards; empty if nothing.
  std::string Judge(std::vector<uint64_t> words) const;

 private:
  // A matrix in `words_`, and its values by entry, row and column.
  struct Array {
    MatrixLayout layout;
    DataType type = DataType::kNone;
    int64_t rows = 0;
    int64_t columns = 0;
    uint64_t offset = 0;
    std::vector<double> values;

    uint64_t OffsetOf(int64_t entry, int64_t row, int64_t column) const;
    double& operator()(int64_t entry, int64_t row, int64_t column);
  };
  struct Expected {
    uint64_t offset;
    double value;
  };

  Array Reserve(const MatrixLayout& layout, DataType type, int64_t rows, int64_t columns);
  Array Triangle(const MatrixLayout& layout, int64_t order);
  void Put(const Array& array, int64_t entry, int64_t row, int64_t column, double value);
  void PutAll(Array& array);
  bool InTriangle(int64_t row, int64_t column) const;

  void MakeMatmul(double alpha, double beta);
  void MakeSyrk(double alpha, double beta);
  void MakeTrsm(double alpha);
  void MakePotrf();

  const LibraryCall call_;
  const uint64_t address_;
  std::mt19937& random_;
  LibraryNode node_;
  std::vector<uint64_t> words_;
  std::vector<Expected> expected_;
};

}  // namespace stfd::testing
