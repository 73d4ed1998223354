#include "plugin/load/host.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include "plugin/load/refusal.h"

namespace sapwood::load {
namespace {

std::vector<dl_phdr_info> LoadedLibraries() {
  std::vector<dl_phdr_info> libraries;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t /*size*/, void* out) {
        static_cast<std::vector<dl_phdr_info>*>(out)->push_back(*info);
        return 0;
      },
      &libraries);
  return libraries;
}

template <typename T>
T const* At(std::uintptr_t address) {
  return reinterpret_cast<T const*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

Host::Host(void* handle) : handle_{handle} {
  dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map_));
  path_ = map_->l_name;
  for (dl_phdr_info const& library : LoadedLibraries()) {
    if (library.dlpi_name == map_->l_name) segments_ = {library.dlpi_phdr, library.dlpi_phnum};
  }
}

std::optional<Host> Host::Find() {
  for (dl_phdr_info const& library : LoadedLibraries()) {
    std::string const name = library.dlpi_name;
    if (name.find("xgboost", name.rfind('/') + 1) == std::string::npos) continue;
    void* const handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) continue;
    if (Host host{handle}; host.Exported("XGBoostVersion") != nullptr) return host;
  }
  return {};
}

void* Host::Exported(char const* name) const {
  void* const address = dlsym(handle_, name);  // This also looks in the libraries that it needs.
  return Holds(address) ? address : nullptr;
}

void* Host::Imported(char const* name) const {
  // The dynamic linker has been through all of this, and has made its addresses absolute.
  std::map<Elf64_Sxword, std::uintptr_t> tags;
  for (Elf64_Dyn const* entry = map_->l_ld; entry->d_tag != DT_NULL; ++entry) {
    tags[entry->d_tag] = entry->d_un.d_ptr;
  }
  for (auto const& [start, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    if (!Holds(At<void>(tags[start]))) continue;
    auto const* symbols = At<Elf64_Sym>(tags[DT_SYMTAB]);
    char const* names = At<char>(tags[DT_STRTAB]);
    for (Elf64_Rela const& relocation :
         Span<Elf64_Rela const>{At<Elf64_Rela>(tags[start]), tags[bytes] / sizeof(Elf64_Rela)}) {
      if (std::string_view{name} != names + symbols[ELF64_R_SYM(relocation.r_info)].st_name)
        continue;
      void* const bound = *At<void*>(Base() + relocation.r_offset);
      if (!Holds(bound)) return bound;
      // It is bound at its first call, and then to the first of these.
      void* const global = dlsym(RTLD_DEFAULT, name);
      return global != nullptr ? global : dlsym(handle_, name);
    }
  }
  return nullptr;
}

bool Host::Holds(void const* address) const {
  std::uintptr_t const offset = reinterpret_cast<std::uintptr_t>(address) - Base();
  return std::any_of(segments_.begin(), segments_.end(), [&](Elf64_Phdr const& segment) {
    return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
  });
}

template <typename Function>
Function* Host::Call(char const* name) const {
  void* const function = Exported(name);
  if (function == nullptr) throw Refusal{path_ + " lacks " + name + "." + kUseAnOfficialBuild};
  return reinterpret_cast<Function*>(function);
}

std::array<int, 3> Host::Version() const {
  int major = 0;
  int minor = 0;
  int patch = 0;
  Call<void(int*, int*, int*)>("XGBoostVersion")(&major, &minor, &patch);
  return {major, minor, patch};
}

bool Host::BuiltWith(std::string const& key, std::string const& value) const {
  char const* info = "";
  Call<int(char const**)>("XGBuildInfo")(&info);
  return std::string_view{info}.find('"' + key + "\":" + value) != std::string_view::npos;
}

}  // namespace sapwood::load
