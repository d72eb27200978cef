"""Twins: the Demands equations on three real columns of US twin births.

Credit: NCHS linked birth and infant death files 1989-91, through NBER; Almond, Chay and
Lee 2005; Louizos et al. 2017; Wu et al. 2022.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import platformdirs
import requests

from viv.data.benchmark import Replication, Simulation, Standardized
from viv.data.demands import Correlation, market
from viv.data.sample import Array
from viv.errors import InputError, Unavailable
from viv.storage import replacing

URL = (
    "https://raw.githubusercontent.com/anpwu/CB-IV/"
    "47c0205019075651fc6fc7443a13ca6dc15eca13/Data/Causal/twins.csv"
)
SHA256 = "04c141b162b93f5a8f6509871448133c58b18280d4ee3a89deaf0229a9710e53"
LEVEL_COUNTS = {
    "mpre5": (4417, 674, 54, 126),
    "feduc6": (184, 623, 2263, 993, 1208),
    "frace": (4163, 992, 31, 12, 11, 5, 10, 47),
}
ROWS, TRAIN, TEST = 5271, slice(0, 2951), slice(4216, None)


@dataclass(kw_only=True, eq=False)
class TwinsSynthetic(Standardized):
    """A stand-in for offline use: each column is drawn alone, with its real frequencies."""

    rho: Correlation = 0.5

    def columns(self, rng: np.random.Generator) -> Array:
        """A, C and Z, one to a row."""
        shares = (np.divide(counts, ROWS) for counts in LEVEL_COUNTS.values())
        return 1.0 + np.stack([rng.choice(len(p), ROWS, p=p) for p in shares])

    def simulate(self, rng: np.random.Generator) -> Simulation:
        a, c, z = self.columns(rng)
        return market(a, c, z, self.rho, rng)

    def replication(self, seed: int) -> Replication:
        """All rows are scaled together, then cut in order."""
        whole = self.draw(seed)
        return Replication(whole.split(TRAIN), whole.split(TEST))


@dataclass(kw_only=True, eq=False)
class Twins(TwinsSynthetic):
    """The real columns: from `VIV_DATA_DIR`, else downloaded once from `url` into a cache."""

    url: str = URL

    def columns(self, rng: np.random.Generator) -> Array:
        return self.load().T.astype(float)

    def load(self) -> Array:
        folder = os.environ.get("VIV_DATA_DIR")
        if folder and (given := Path(folder, "twins.csv")).exists():
            return _read(given, str(given))
        cached = platformdirs.user_cache_path("viv") / "twins.csv"
        if not cached.exists():
            with replacing(cached) as draft:
                draft.write_bytes(self._download())
                _read(draft, self.url)
        return _read(cached, str(cached))

    def _download(self) -> bytes:
        try:
            response = requests.get(self.url, timeout=20)
            response.raise_for_status()
        except requests.RequestException as error:
            raise Unavailable(
                f"The Twins data could not be downloaded ({type(error).__name__}). Save {self.url} "
                "as twins.csv in a folder, and set VIV_DATA_DIR to that folder."
            ) from error
        return response.content


def _read(path: Path, origin: str) -> Array:
    """The (A, C, Z) codes, from the full table or from an extract that is already filtered."""
    wrong = InputError(f"{origin} does not hold the Twins data: its content differs. Replace it.")
    try:
        table = pd.read_csv(path)
        if "dbirwt_1" in table:
            table = table[table["dbirwt_1"] < 2000].dropna().iloc[:, 4:7]
        else:
            table = table[list(LEVEL_COUNTS)]
        codes = np.ascontiguousarray(table.astype(np.uint8))
    except (KeyError, TypeError, ValueError) as error:
        raise wrong from error
    if hashlib.sha256(codes.tobytes()).hexdigest() != SHA256 or (codes != table.to_numpy()).any():
        raise wrong
    return codes
