// Reads a shared library's file. Nothing in it is trusted.
#pragma once

#include <elf.h>

#include <cstdint>
#include <fstream>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace sapwood::load {

/// The message says what is wrong with the file.
class BadElf : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Every method throws `BadElf` rather than read outside the file or one of its tables.
class ElfFile {
 public:
  explicit ElfFile(std::string const& path);

  [[nodiscard]] Elf64_Ehdr const& Header() const { return header_; }
  std::vector<Elf64_Phdr> Segments();
  std::vector<char> Contents(Elf64_Phdr const& segment);

  using Visit = std::function<void(std::string_view name, Elf64_Sym const& symbol)>;
  /// Goes through the table of this type, `SHT_SYMTAB` or `SHT_DYNSYM`. False if there is none.
  bool ForEachSymbol(Elf64_Word table, Visit const& visit);

 private:
  template <typename T>
  std::vector<T> Read(std::uint64_t offset, std::uint64_t count);

  std::ifstream file_;
  std::uint64_t size_{0};
  Elf64_Ehdr header_{};
};

}  // namespace sapwood::load
