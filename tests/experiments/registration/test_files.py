import gzip
import os

import numpy as np
import pytest
import SimpleITK as sitk

from mc_experiments.errors import UserError
from mc_experiments.registration.files import read_image

PIXELS = np.random.default_rng(0).integers(1, 255, (4, 64, 80), dtype=np.uint8)
FLAT_FORMATS = ["png", "jpg", "bmp", "dcm"]
FORMATS = ["mha", "mhd", "nii", "nii.gz", "hdr", "img.gz", "nrrd", "tif", "vtk", "gipl", "mrc"]


def write(path, pixels, is_vector=False):
    sitk.WriteImage(sitk.GetImageFromArray(pixels, is_vector), path)
    return path


@pytest.mark.parametrize("suffix", [*FLAT_FORMATS, *FORMATS, "gipl.gz"])
def test_a_whole_file_is_read_and_a_cut_one_refused(tmp_path, capfd, suffix):
    pixels = PIXELS[0] if suffix in FLAT_FORMATS else PIXELS
    path = write(tmp_path / f"image.{suffix}", pixels)
    read = sitk.GetArrayFromImage(read_image(path)).squeeze()
    np.testing.assert_allclose(read, pixels, atol=20 if suffix == "jpg" else 0)

    largest = max(tmp_path.iterdir(), key=os.path.getsize)
    os.truncate(largest, largest.stat().st_size * 9 // 10)
    with pytest.raises(UserError, match="cut off"):
        read_image(path)
    assert capfd.readouterr() == ("", "")


def test_vtk_text_is_counted(tmp_path):
    path = tmp_path / "image.vtk"
    header = (
        "# vtk DataFile Version 3.0\nimage\nASCII\nDATASET STRUCTURED_POINTS\nDIMENSIONS 3 2 1\n"
        "SPACING 1 1 1\nORIGIN 0 0 0\nPOINT_DATA 6\nSCALARS s float 1\nLOOKUP_TABLE default\n"
    )
    path.write_text(header + "1 2 3 4 5 6\n")
    assert list(read_image(path)) == [1, 2, 3, 4, 5, 6]
    path.write_text(header + "1 2 3 4")
    with pytest.raises(UserError, match="cut off"):
        read_image(path)


def test_a_cut_file_in_a_whole_archive(tmp_path):
    content = write(tmp_path / "whole.nii", PIXELS).read_bytes()
    (tmp_path / "cut.nii.gz").write_bytes(gzip.compress(content[:-1]))
    with pytest.raises(UserError, match="cut off"):
        read_image(tmp_path / "cut.nii.gz")


@pytest.mark.parametrize(("header", "data"), [(".mhd", ".raw"), (".hdr", ".img")])
def test_a_header_without_its_data_file(tmp_path, header, data):
    path = write(tmp_path / f"image{header}", PIXELS)
    path.with_suffix(data).unlink()
    with pytest.raises(UserError, match=r"data file .* is missing"):
        read_image(path)


@pytest.mark.parametrize("suffix", ["mha", "nii", "nii.gz", "hdr"])
@pytest.mark.parametrize("bad", [np.float32("nan"), np.float64("inf")])
def test_nan_and_infinity(tmp_path, suffix, bad):
    pixels = PIXELS.astype(bad.dtype)
    pixels[1, 2, 3] = bad
    with pytest.raises(UserError, match=r"NaN or infinite pixels \(1 of 20,480\)"):
        read_image(write(tmp_path / f"image.{suffix}", pixels))


@pytest.mark.parametrize(
    ("name", "pixels", "is_vector", "message"),
    [
        ("a.png", PIXELS[:3].T, True, "colour"),
        ("a.bmp", PIXELS[:3].T, True, "colour"),
        ("a.nii", PIXELS[:3].T, True, "colour"),
        ("a.nrrd", PIXELS * 1j, False, "multi-channel"),
        ("a.mha", PIXELS.reshape(2, 2, 64, 80), False, "is 4D"),
        ("a.mha", PIXELS * 0, False, "blank"),
    ],
)
def test_unsuitable_images(tmp_path, name, pixels, is_vector, message):
    with pytest.raises(UserError, match=message):
        read_image(write(tmp_path / name, pixels, is_vector))


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    path = write(tmp_path / "image.mhd", PIXELS)
    path.write_text(path.read_text().replace("80 64 4", "4000 4000 4000"))
    with pytest.raises(UserError, match="The limit is"):
        read_image(path)


def test_what_is_no_image(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for name, message in [("no.mha", "not exist"), (".", "not a file"), ("notes.txt", "format")]:
        with pytest.raises(UserError, match=message):
            read_image(tmp_path / name)
