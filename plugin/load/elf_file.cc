#include "plugin/load/elf_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace sapwood::load {

template <typename T>
std::vector<T> ElfFile::Read(std::uint64_t offset, std::uint64_t count) {
  if (offset > size_ || count > (size_ - offset) / sizeof(T)) throw BadElf{"it is cut short"};
  std::vector<T> items(count);
  file_.seekg(static_cast<std::streamoff>(offset));
  file_.read(reinterpret_cast<char*>(items.data()),
             static_cast<std::streamsize>(count * sizeof(T)));
  if (!file_) throw BadElf{"it cannot be read"};
  return items;
}

ElfFile::ElfFile(std::string const& path) : file_{path, std::ios::binary | std::ios::ate} {
  if (!file_) throw BadElf{std::generic_category().message(errno)};
  size_ = static_cast<std::uint64_t>(file_.tellg());
  header_ = Read<Elf64_Ehdr>(0, 1).front();
  if (std::memcmp(header_.e_ident, ELFMAG, SELFMAG) != 0 ||
      header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_phentsize != sizeof(Elf64_Phdr) ||
      (header_.e_shnum != 0 && header_.e_shentsize != sizeof(Elf64_Shdr))) {
    throw BadElf{"its header is not that of a 64-bit ELF file"};
  }
}

std::vector<Elf64_Phdr> ElfFile::Segments() {
  return Read<Elf64_Phdr>(header_.e_phoff, header_.e_phnum);
}

std::vector<char> ElfFile::Contents(Elf64_Phdr const& segment) {
  return Read<char>(segment.p_offset, segment.p_filesz);
}

bool ElfFile::ForEachSymbol(Elf64_Word table, Visit const& visit) {
  auto const sections = Read<Elf64_Shdr>(header_.e_shoff, header_.e_shnum);
  auto const found = std::find_if(sections.begin(), sections.end(),
                                  [&](Elf64_Shdr const& one) { return one.sh_type == table; });
  if (found == sections.end()) return false;
  if (found->sh_entsize != sizeof(Elf64_Sym) || found->sh_link >= sections.size()) {
    throw BadElf{"its symbol table has a bad header"};
  }
  Elf64_Shdr const& strings = sections[found->sh_link];
  auto const names = Read<char>(strings.sh_offset, strings.sh_size);
  if (names.empty() || names.back() != '\0') throw BadElf{"its symbols' names have no end"};
  for (auto const& symbol : Read<Elf64_Sym>(found->sh_offset, found->sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_name >= names.size()) throw BadElf{"a symbol's name lies outside its table"};
    visit(&names[symbol.st_name], symbol);
  }
  return true;
}

}  // namespace sapwood::load
