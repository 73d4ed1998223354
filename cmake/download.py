"""Unpacks a source distribution from pip's index: ``download.py REQUIREMENT FOLDER [SHA256]``.

Given no hash, it checks and prints the one that the index has.
"""

import ast
import subprocess
import sys

import unearth
from unearth.fetchers import PyPIClient


def pip_settings() -> dict[str, str]:
    """From pip's files, and then its variables."""
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    found = dict(line.split("=", 1) for line in listing.splitlines())
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "download.", ":env:.")
        for key, value in found.items()
        if key.startswith(section)
    }


def main(requirement: str, folder: str, sha256: str | None = None) -> None:
    pip = pip_settings()
    indexes = [
        pip.get("index-url", "https://pypi.org/simple"),
        *pip.get("extra-index-url", "").split(),
    ]
    if pip.get("no-index", "0").lower() in ("1", "true", "yes", "on"):
        indexes = []
    session = PyPIClient(
        trusted_hosts=pip.get("trusted-host", "").split(),
        verify=pip.get("cert", True),
        proxy=pip.get("proxy"),
        timeout=60,
    )
    session.auth = unearth.auth.MultiDomainBasicAuth(index_urls=indexes)
    finder = unearth.PackageFinder(
        session,  # type: ignore[arg-type]  # unearth's own client fails its own protocol.
        index_urls=indexes,
        find_links=pip.get("find-links", "").split(),
        no_binary=[":all:"],
        ignore_compatibility=True,
    )
    best = finder.find_best_match(requirement).best
    if best is None:
        sys.exit(f"pip's index offers no source distribution of {requirement}.")
    if sha256 is None:
        if "sha256" not in (hashes := best.link.hash_option or {}):
            sys.exit(f"pip's index gives no SHA-256 hash of {requirement}.")
        sha256 = hashes["sha256"][0]
        print(sha256)
    finder.download_and_unpack(best.link, folder, hashes={"sha256": [sha256]})


if __name__ == "__main__":
    main(*sys.argv[1:])
