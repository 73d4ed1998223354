#include "plugin/load/stand_in.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <vector>

#include "plugin/load/refusal.h"

namespace sapwood::load {
namespace {

constexpr char const* kStandInName = "libsapwood_host.so";

/// Returns the offset at which the items start.
template <typename T>
Elf64_Addr Append(std::vector<T> const& items, std::string* image) {
  std::size_t const offset = (image->size() + 7) / 8 * 8;
  image->resize(offset);
  image->append(reinterpret_cast<char const*>(items.data()), items.size() * sizeof(T));
  return offset;
}

/// A library with no code, whose symbols are all absolute.
std::string ImageOf(Symbols const& symbols) {
  std::vector<char> names(1);
  auto const add_name = [&names](std::string const& name) {
    names.insert(names.end(), name.c_str(), name.c_str() + name.size() + 1);
    return static_cast<Elf64_Word>(names.size() - name.size() - 1);
  };
  Elf64_Word const own_name = add_name(kStandInName);
  auto const count = static_cast<Elf64_Word>(symbols.size());
  std::vector<Elf64_Sym> table(1);
  // One bucket, whose chain runs from the last symbol down to the null one.
  std::vector<Elf64_Word> hash{1, count + 1, count, STN_UNDEF};
  for (auto const& [name, symbol] : symbols) {
    hash.push_back(static_cast<Elf64_Word>(table.size() - 1));
    table.push_back({add_name(name), ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE), STV_DEFAULT, SHN_ABS,
                     reinterpret_cast<Elf64_Addr>(symbol.address), symbol.bytes});
  }

  struct Start {
    Elf64_Ehdr header;
    Elf64_Phdr whole, dynamic, stack;
  } start{};
  std::string image(sizeof start, '\0');
  std::vector<Elf64_Dyn> const tags{{DT_SONAME, {own_name}},
                                    {DT_HASH, {Append(hash, &image)}},
                                    {DT_SYMTAB, {Append(table, &image)}},
                                    {DT_SYMENT, {sizeof(Elf64_Sym)}},
                                    {DT_STRTAB, {Append(names, &image)}},
                                    {DT_STRSZ, {names.size()}},
                                    {DT_NULL, {0}}};
  Elf64_Addr const at = Append(tags, &image);
  std::size_t const end = image.size();
  start.whole = {PT_LOAD, PF_R | PF_W, 0, 0, 0, end, end, static_cast<Elf64_Xword>(getpagesize())};
  start.dynamic = {PT_DYNAMIC, PF_R | PF_W, at, at, at, end - at, end - at, 8};
  // Without this, loading it would make every thread's stack executable.
  start.stack = {PT_GNU_STACK, PF_R | PF_W, 0, 0, 0, 0, 0, 16};

  // This library's own header names the machine.
  Dl_info self{};
  dladdr(kStandInName, &self);
  std::memcpy(&start.header, self.dli_fbase, sizeof start.header);
  start.header.e_entry = start.header.e_shoff = start.header.e_shnum = start.header.e_shstrndx = 0;
  start.header.e_phoff = sizeof start.header;
  start.header.e_phnum = 3;
  std::memcpy(image.data(), &start, sizeof start);
  return image;
}

}  // namespace

StandIn::StandIn(Symbols const& symbols) {
  std::string const image = ImageOf(symbols);
  // A debugger would take /proc/self for its own.
  std::error_code error;
  auto const process = std::filesystem::canonical("/proc/self", error);
  if (!error) file_ = memfd_create(kStandInName, MFD_CLOEXEC);
  if (!error && write(file_, image.data(), image.size()) != static_cast<ssize_t>(image.size())) {
    error = {errno, std::generic_category()};
  }
  if (!error) handle_ = dlopen((process / "fd" / std::to_string(file_)).c_str(), RTLD_NOW);
  if (handle_ != nullptr) return;
  std::string const reason = error ? error.message() : dlerror();
  close(file_);
  throw Refusal{"it could not load a library from memory (" + reason +
                "). Mount /proc, and allow this program memfd_create."};
}

StandIn::~StandIn() {
  dlclose(handle_);
  // The dynamic linker knows a library by its path, so while it is loaded the number stays taken.
  if (dlopen(kStandInName, RTLD_LAZY | RTLD_NOLOAD) == nullptr) close(file_);
}

}  // namespace sapwood::load
