import io
import json
import os
import zipfile

import numpy as np
import pytest

from gemfix_plugins.results import archive
from gemfix_plugins.results.archive import FileFormatError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved"


def craft(path, state=None, members=None, compression=zipfile.ZIP_STORED, **header):
    manifest = {"format": "gemfix-plugins", "version": 1, "kind": "k", "state": state} | header
    with zipfile.ZipFile(path, "w", compression) as file:
        for name, contents in ({"manifest.json": json.dumps(manifest)} | (members or {})).items():
            file.writestr(name, contents)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def floats(*shape, start=0):
    return {"$array": "float64", "start": start, "shape": shape}


def test_state_comes_back_as_it_was(path):
    arrays = [np.eye(3, 5) > 0, np.arange(6.0).reshape(2, 3).T, np.zeros((0, 4)), np.array(7)]
    arrays += [np.array([True]), np.array([-1, 2], np.int8), np.array([np.nan], np.float32)]
    plain = {
        "text": "é\x00\ud800",
        "n": [2**70, None, True, -np.inf, 0.1],
        "k": {1: 2, "$array": 3},
    }
    archive.write(path, "k", {"arrays": arrays, "plain": plain, "nan": np.float32("nan")})
    kind, state = archive.read(path)
    assert (kind, state["plain"], np.isnan(state["nan"])) == ("k", plain, True)
    for restored, array in zip(state["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(restored, array, strict=True)


def test_the_file_has_the_given_name_and_ordinary_permissions(path, tmp_path):
    archive.write(str(path), "k", 1)
    assert os.listdir(tmp_path) == ["saved"]
    (tmp_path / "other").touch()
    assert path.stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_failed_write_keeps_the_old_file(path, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    archive.write(path, "k", "old")
    with pytest.raises(TypeError, match="Cannot save"):
        archive.write(path, "k", np.array([object()]))
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        archive.write(path, "k", "new")
    assert (archive.read(path), os.listdir(tmp_path)) == (("k", "old"), ["saved"])


def test_a_write_that_runs_out_of_room_keeps_the_old_file(path, tmp_path):
    resource = pytest.importorskip("resource")
    archive.write(path, "k", "old")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, before[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            archive.write(path, "k", np.zeros(2**20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert (archive.read(path), os.listdir(tmp_path)) == (("k", "old"), ["saved"])


def test_a_private_file_stays_private(path):
    path.touch(0o600)
    archive.write(path, "k", 1)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("old", "new"), [(b"0.25", b"0.75"), (npy([1.5]), npy([2.5]))], ids=len)
def test_a_file_that_was_edited_and_zipped_anew_is_refused(path, old, new):
    archive.write(path, "k", [0.25, np.array([1.5])])
    with zipfile.ZipFile(path) as file:
        members = {name: file.read(name) for name in file.namelist()}
    craft(path, members=members, compression=zipfile.ZIP_DEFLATED)
    assert archive.read(path) == ("k", [0.25, [1.5]])
    craft(path, members={name: data.replace(old, new) for name, data in members.items()})
    with pytest.raises(FileFormatError, match="changed after it was saved"):
        archive.read(path)


def test_missing_places_are_not_called_damage(path):
    with pytest.raises(FileNotFoundError, match="create its folder"):
        archive.write(path / "inner", "k", 1)
    with pytest.raises(FileNotFoundError):
        archive.read(path)


def test_a_cut_or_a_changed_byte_is_refused_or_harmless(path):
    archive.write(path, "k", [np.array([1.5, 2.5]), "text"])
    whole, refused = path.read_bytes(), 0
    for at in range(0, len(whole), 3):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(damaged)
            try:
                kind, (numbers, text) = archive.read(path)
            except FileFormatError:
                refused += 1
            else:
                assert (kind, numbers.tolist(), text) == ("k", [1.5, 2.5], "text")
    assert refused > len(whole) / 2


def test_a_newer_file_asks_for_an_upgrade(path):
    craft(path, version=3, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(FileFormatError, match=r"version 3.*newer.*upgrade"):
        archive.read(path)


@pytest.mark.parametrize(
    "contents",
    [
        {"format": "another"},
        {"version": "one"},
        {"members": {"manifest.json": "[" * 100_000}},
        {"state": floats(1), "members": {"float64.npy": npy(np.array([{}]))}},
        {"state": floats(10**6, 10**6), "members": {"float64.npy": npy(np.ones(2))}},
        {"state": floats(-1), "members": {"float64.npy": npy(np.ones(2))}},
        {"state": [floats(2), floats(1, 2)], "members": {"float64.npy": npy(np.ones(2))}},
        {
            "state": floats(2),
            "members": {
                "float64.npy": npy(np.ones(2)).replace(
                    b"(2,), }" + b" " * 12, b"(9999999999999,), }"
                )
            },
        },
        {"members": {"float64.npy": bytes(2**25)}, "compression": zipfile.ZIP_DEFLATED},
    ],
    ids=["foreign", "version", "deep", "pickle", "shape", "negative", "reuse", "header", "bomb"],
)
def test_foreign_and_oversized_contents_are_refused(path, contents):
    craft(path, **contents)
    with pytest.raises(FileFormatError, match="damaged, or is not"):
        archive.read(path)
