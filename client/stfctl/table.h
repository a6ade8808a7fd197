#pragma once

#include <string>
#include <vector>

namespace stfd::ctl {

// Aligned columns of text. Every cell is made printable here, so that no caller can forget to.
class Table {
 public:
  using Row = std::vector<std::string>;

  // The first `text_columns` are aligned left. The rest hold numbers, and are aligned right.
  explicit Table(size_t text_columns) : text_columns_(text_columns) {}

  void Add(Row row);
  std::string Render() const;

 private:
  size_t text_columns_;
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

}  // namespace stfd::ctl
