"""Copies of the official wheel that Sapwood must refuse, though XGBoost itself runs on them."""

import mmap
import platform
import shutil
import struct

import pytest
import xgboost as xgb
from elftools.elf.elffile import ELFFile
from installation import (
    HOST,
    assert_off,
    assert_on,
    copy_without_libraries,
    path_with,
    report_after,
)

LEARNER_TYPE = "_ZTIN7xgboost7LearnerE"
A_FUNCTION = "_ZN7xgboost3gbm6GBTree9ConfigureERKSt6vector"
BOOSTER_TABLE = "_ZTVN7xgboost3gbm6GBTreeE"
# The offset and format of some fields of ELF's structs.
E_SHOFF, E_SHENTSIZE, E_SHNUM = (0x28, "Q"), (0x3A, "H"), (0x3C, "H")
SH_TYPE, SH_OFFSET, SH_SIZE, SH_LINK = (4, "I"), (24, "Q"), (32, "Q"), (40, "I")
ST_NAME, ST_VALUE, ST_SIZE = (0, "I"), (8, "Q"), (16, "Q")


class Copy:
    """Of the xgboost package, with a library to alter."""

    def __init__(self, folder):
        self.package = copy_without_libraries(xgb, folder)
        self.path = path_with(folder)
        for libraries in HOST.parents[2].glob("xgboost*.libs"):
            (folder / libraries.name).symlink_to(libraries)
        (self.package / "lib").mkdir()
        self.library = shutil.copy(HOST, self.package / "lib" / "libxgboost.so")
        with self.library.open("r+b") as file:
            self.bytes = mmap.mmap(file.fileno(), 0)
        self.elf = ELFFile(self.bytes)

    def section(self, name):
        return self.elf.get_section_by_name(name)

    def header(self, name):
        return self.elf["e_shoff"] + 64 * self.elf.get_section_index(name)

    def symbol(self, start):
        names, table = self.section(".strtab").data(), self.section(".symtab")
        for k, (at,) in enumerate(struct.iter_unpack("I20x", table.data())):
            # A function's cold part has a dot in its name.
            if names.startswith(start.encode(), at) and b"." not in names[at : names.index(0, at)]:
                return table["sh_offset"] + 24 * k
        raise KeyError(start)

    def change(self, place, field, how):
        (old,) = struct.unpack_from(field[1], self.bytes, place + field[0])
        struct.pack_into(field[1], self.bytes, place + field[0], how(old))

    def overwrite(self, old, new, begin=0, end=None):
        at = self.bytes.find(old, begin, end or len(self.bytes))
        assert at >= 0
        self.bytes[at : at + len(new)] = new

    def claim_version(self, minor, patch):
        if platform.machine() != "x86_64":
            pytest.skip("needs x86 code")
        (function,) = self.section(".dynsym").get_symbol_by_name("XGBoostVersion")
        start = next(self.elf.address_offsets(function["st_value"]))
        was = xgb.__version__.split(".")
        # Each number is stored through the register of its argument.
        for store, old, new in [(b"\xc7\x06", was[1], minor), (b"\xc7\x02", was[2], patch)]:
            self.overwrite(store + bytes([int(old)]), store + bytes([new]), start, start + 64)
        (self.package / "VERSION").write_text(f"3.{minor}.{patch}")

    def report(self, imports="import xgboost, sapwood"):
        return report_after(imports, PYTHONPATH=self.path)


@pytest.fixture
def copy(tmp_path):
    made = Copy(tmp_path)
    if made.section(".dynsym").get_symbol_by_name(LEARNER_TYPE):
        pytest.skip("this XGBoost exports its symbols")
    yield made
    shutil.rmtree(made.package)


@pytest.mark.parametrize("imports", ["import xgboost, sapwood", "import sapwood, xgboost"])
def test_an_unknown_minor_version(copy, imports):
    copy.claim_version(9, 0)
    assert_off(copy.report(imports), "is XGBoost 3.9.0", "pip install 'xgboost")


def test_a_later_patch_release_is_taken(copy):
    copy.claim_version(int(xgb.__version__.split(".")[1]), 7)
    assert_on(copy.report())


def test_a_release_with_another_virtual_function(copy):
    copy.change(copy.symbol(BOOSTER_TABLE), ST_SIZE, lambda size: size + 8)
    assert_off(copy.report(), "in its vtable for xgboost::gbm::GBTree", "Upgrade Sapwood")


def test_a_release_with_another_parameter(copy):
    copy.overwrite(
        b"max_cat_threshold\0", b"min_cat_threshold\0", copy.section(".rodata")["sh_offset"]
    )
    assert_off(copy.report(), "in its training parameters", "Upgrade Sapwood")


def test_a_missing_symbol(copy):
    at = copy.symbol(A_FUNCTION)
    copy.change(at, ST_NAME, lambda _: 0)
    assert_off(copy.report(), "lacks the symbol `xgboost::gbm::GBTree::Configure(", "pip install")


@pytest.mark.parametrize("what", ["symbols", "sections"])
def test_a_stripped_library(copy, what):
    if what == "symbols":
        copy.change(copy.header(".symtab"), SH_TYPE, lambda _: 0)
    else:
        copy.change(0, E_SHNUM, lambda _: 0)
    assert_off(copy.report(), "has been stripped", "pip install --force-reinstall")


DAMAGE = {
    "sections past the end": lambda c: c.change(0, E_SHOFF, lambda _: 2**64 - 8),
    "too many sections": lambda c: c.change(0, E_SHNUM, lambda _: 0xFFFF),
    "sections of another size": lambda c: c.change(0, E_SHENTSIZE, lambda _: 1),
    "a huge table": lambda c: c.change(c.header(".symtab"), SH_SIZE, lambda _: 2**63),
    "a table out of step": lambda c: c.change(c.header(".symtab"), SH_OFFSET, lambda at: at + 4),
    "no names": lambda c: c.change(c.header(".symtab"), SH_LINK, lambda _: 9999),
    "endless names": lambda c: c.change(c.header(".strtab"), SH_SIZE, lambda size: size - 1),
    "a name elsewhere": lambda c: c.change(c.symbol(A_FUNCTION), ST_NAME, lambda _: 2**32 - 1),
    "a function moved": lambda c: c.change(c.symbol(A_FUNCTION), ST_VALUE, lambda at: at + 16),
    "data outside": lambda c: c.change(c.symbol(BOOSTER_TABLE), ST_VALUE, lambda _: 2**40),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_malformed_file(copy, damage):
    DAMAGE[damage](copy)
    assert_off(copy.report(), "malformed", "pip install --force-reinstall")


@pytest.mark.parametrize(
    ("new", "phrase"),
    [
        ("old.replace(BUILD_ID, BUILD_ID[::-1])", "has been replaced since it was loaded"),
        ("pathlib.Path(sys.executable).read_bytes()", "has been replaced since it was loaded"),
        ("old[:40]", "cut short"),
        ("b'text' * 99", "not that of a 64-bit ELF file"),
        ("None", "No such file"),
    ],
)
def test_a_library_that_changed_after_it_was_loaded(copy, new, phrase):
    imports = f"""
        import pathlib, xgboost
        BUILD_ID = {copy.section(".note.gnu.build-id").data()[16:]!r}
        file = pathlib.Path({str(copy.library)!r})
        old = file.read_bytes()
        file.unlink()
        if new := {new}:
            file.write_bytes(new)
        import sapwood
    """
    assert_off(copy.report(imports), phrase, "estart this program")
