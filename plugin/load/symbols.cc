#include "plugin/load/symbols.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <unwind.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <string_view>

#include "plugin/load/elf_file.h"
#include "plugin/load/refusal.h"

namespace sapwood::load {
namespace {

/// Any build that exports its C++ symbols has this one.
constexpr char const* kLearnerType = "_ZTIN7xgboost7LearnerE";

bool IsXGBoosts(std::string_view name) {
  // Mangling puts a namespace's length before it. XGBoost puts its parser of lists in `std`.
  for (char const* part : {"7xgboost", "4dmlc", "N2dh", "XGB", "XGDMatrix", "StrsRSiRSt6vector"}) {
    if (name.find(part) != std::string_view::npos) return name.find("7sapwood") == name.npos;
  }
  return false;
}

char* At(Host const& host, std::uintptr_t offset) {
  return reinterpret_cast<char*>(host.Base() + offset);  // NOLINT(performance-no-int-to-ptr)
}

/// Whether the file has the loaded library's segments and notes, of which one is its build ID.
bool IsImageOf(Host const& host, ElfFile* file) {
  std::vector<Elf64_Phdr> const segments = file->Segments();
  Span<Elf64_Phdr const> const loaded = host.Segments();
  if (segments.size() != loaded.size() ||
      std::memcmp(segments.data(), loaded.data(), loaded.size() * sizeof(Elf64_Phdr)) != 0) {
    return false;
  }
  for (Elf64_Phdr const& segment : segments) {
    char const* const note = At(host, segment.p_vaddr);
    if (segment.p_type != PT_NOTE || !host.Holds(note)) continue;
    std::vector<char> const stored = file->Contents(segment);
    if (!host.Holds(note + stored.size() - 1) || !std::equal(stored.begin(), stored.end(), note)) {
      return false;
    }
  }
  return true;
}

/// A damaged table must not become a wild jump. The unwinder knows where each function starts.
bool IsPlausible(Host const& host, Elf64_Sym const& symbol) {
  char* const address = At(host, symbol.st_value);
  if (!host.Holds(address)) return false;
  if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) return true;
  return _Unwind_FindEnclosingFunction(address + 1) == address;
}

Symbols LocateInFile(Host const& host, Names const& names) try {
  ElfFile file{host.Path()};
  if (!IsImageOf(host, &file)) {
    throw Refusal{host.Path() + " has been replaced since it was loaded. Restart this program."};
  }
  Symbols found;
  bool const listed = file.ForEachSymbol(SHT_SYMTAB, [&](auto name, Elf64_Sym const& symbol) {
    if (symbol.st_shndx == SHN_UNDEF || names.count(name) == 0) return;
    if (!IsPlausible(host, symbol)) throw BadElf{"its symbol table is wrong"};
    found.emplace(name, Symbol{At(host, symbol.st_value), symbol.st_size});
  });
  if (listed) return found;
  throw Refusal{host.Path() + " hides its C++ symbols and has been stripped." +
                kUseAnOfficialBuild};
} catch (BadElf const& error) {
  throw Refusal{host.Path() + " hides its C++ symbols, and its file is malformed or gone (" +
                error.what() + ")." + kUseAnOfficialBuild + " Then restart this program."};
}

}  // namespace

Names ImportsFromXGBoost(std::string const& path) {
  Names names;
  ElfFile{path}.ForEachSymbol(SHT_DYNSYM, [&](std::string_view name, Elf64_Sym const& symbol) {
    bool const needed = symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_WEAK;
    if (needed && IsXGBoosts(name)) names.emplace(name);
  });
  return names;
}

Symbols Locate(Host const& host, Names const& names) {
  if (host.Exported(kLearnerType) == nullptr) return LocateInFile(host, names);
  Symbols found;
  for (std::string const& name : names) {
    void const* const address = host.Exported(name.c_str());
    Dl_info library{};
    void* entry = nullptr;
    if (address != nullptr && dladdr1(address, &library, &entry, RTLD_DL_SYMENT) != 0) {
      found[name] = {address, entry == nullptr ? 0 : static_cast<Elf64_Sym*>(entry)->st_size};
    }
  }
  return found;
}

std::string Demangled(std::string const& name) {
  std::unique_ptr<char, void (*)(void*)> const text{
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free};
  return text == nullptr ? name : text.get();
}

}  // namespace sapwood::load
