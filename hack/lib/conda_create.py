"""Creates a conda-forge environment on a machine that has no conda: conda_create.py PREFIX SPEC..."""

import asyncio
import os
import sys
from pathlib import Path

# hack/tools installs py-rattler only where it is needed, so mypy cannot see it.
import rattler  # type: ignore[import-not-found]


async def create(prefix: Path, specs: list[str]) -> None:
    downloads = Path(os.environ["CONDA_PKGS_DIRS"])
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    print(f"Downloading {len(records)} packages", flush=True)
    await rattler.install(records, prefix, cache_dir=downloads / "rattler")


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), sys.argv[2:]))
