"""Arrays in NumPy, MATLAB and HDF5 files. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np

from wilks.data.recordings.binary import read_mapped
from wilks.data.recordings.recording import Index, Recording, check_numbers, from_array
from wilks.errors import InputError, import_extra, listed, unknown
from wilks.numerics.types import Array

_MOST_WHOLE_BYTES = 100_000_000


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the type."""
    formats = np.lib.format
    read = formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
    return read(file)


def open_npy(path: Path) -> Recording:
    """A `.npy` file, read as it is needed."""
    with path.open("rb") as file:
        shape, is_fortran, dtype = _npy_header(file)
        offset = file.tell()
    if dtype.hasobject:
        raise InputError(f"{path.name} holds pickled Python objects, which are never loaded. Save an array of numbers.")
    check_numbers(dtype)
    held, needed = path.stat().st_size - offset, math.prod(shape) * dtype.itemsize
    if held < needed:
        raise InputError(f"{path.name} is truncated: it has {held:,} of the {needed:,} bytes that its header promises.")
    return Recording(shape, partial(read_mapped, path, dtype, offset, shape, "CF"[is_fortran]), dtype.kind == "c")


def _choose(path: Path, shapes: Mapping[str, tuple[int, ...]], variable: str | None) -> tuple[str, tuple[str, ...]]:
    """The variable that was asked for, or else the only matrix; and a note if that was a choice."""
    if variable is not None:
        if variable not in shapes:
            raise unknown(f"array of numbers in {path.name} named", variable, shapes)
        return variable, ()
    matrices = [name for name, shape in shapes.items() if sum(side > 1 for side in shape) > 1] or list(shapes)
    if not matrices:
        raise InputError(f"{path.name} holds no array of numbers.")
    if len(matrices) > 1:
        choices = listed(f"{name!r} ({' x '.join(map(str, shapes[name]))})" for name in matrices)
        raise InputError(f"{path.name} holds several arrays: {choices}. Choose one with variable= or --variable.")
    return matrices[0], (f"Read the variable {matrices[0]!r}, the only matrix in the file.",) * (len(shapes) > 1)


def open_npz(path: Path, variable: str | None, cleanup: ExitStack) -> Recording:
    """One array of a `.npz` file. A large one is unpacked to a temporary file."""
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
            if dtype.kind in "biufc":
                shapes[member.removesuffix(".npy")] = shape
        name, notes = _choose(path, shapes, variable)
        with archive.open(f"{name}.npy") as file:
            if archive.getinfo(f"{name}.npy").file_size <= _MOST_WHOLE_BYTES:
                return replace(from_array(np.lib.format.read_array(file, allow_pickle=False)), notes=notes)
            unpacked = Path(cleanup.enter_context(TemporaryDirectory(prefix="wilks-")), path.name)
            with unpacked.open("wb") as target:
                copyfileobj(file, target, 1 << 22)
    return replace(open_npy(unpacked), notes=notes)


def _arrays(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """The arrays of numbers among MATLAB's variables, and in its structures as `name.field`."""
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and not name.startswith("__"):
            yield prefix + name, value


def open_mat(path: Path, variable: str | None, cleanup: ExitStack) -> Recording:
    """One array of a MATLAB file. Version 7.3 is HDF5, with the axes reversed; earlier ones are read whole."""
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            return open_hdf5(path, variable, cleanup, reverse=True)
        arrays = dict(_arrays(matlab.loadmat(file, simplify_cells=True)))
    name, notes = _choose(path, {name: array.shape for name, array in arrays.items()}, variable)
    return replace(from_array(arrays[name]), notes=notes)


def open_hdf5(path: Path, variable: str | None, cleanup: ExitStack, reverse: bool = False) -> Recording:
    """One dataset of an HDF5 file, read as it is needed."""
    h5py = import_extra("h5py", "h5py")
    datasets = {}

    def consider(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or name.startswith("#") or item.attrs.get("MATLAB_class") == b"char":
            return
        if item.shape and (item.dtype.kind in "biufc" or item.dtype.names == ("real", "imag")):
            datasets[name.replace("/", ".") if reverse else name] = item

    cleanup.enter_context(h5py.File(path, "r", rdcc_nbytes=1 << 26)).visititems(consider)
    step = -1 if reverse else 1
    name, notes = _choose(path, {name: item.shape[::step] for name, item in datasets.items()}, variable)
    dataset = datasets[name]

    def take(index: Index) -> Array:
        values = dataset[index[::step]]
        values = values["real"] + 1j * values["imag"].astype(float) if values.dtype.names else values
        return values.T if reverse else values

    return Recording(dataset.shape[::step], take, dataset.dtype.kind in "cV", notes)
