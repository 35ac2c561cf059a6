import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hybridsnn import InputError
from hybridsnn.encoders import ImageEncoder, TableEncoder
from hybridsnn.encoders.warp import Warp


def fit(encoder, X):
    return encoder.fit(X, np.zeros(len(X), int), np.arange(len(X)), 0)


def encode(encoder, X):
    code = fit(encoder, X)
    return code.encode(code.prepare(X)).z


@pytest.fixture
def images():
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(60, 10, 12)) * (rng.random((60, 10, 12)) < 0.3)
    images[:, 5, 5:8] = 255
    return images.astype(np.uint8)


def test_brighter_pixels_fire_earlier_and_faint_ones_not_at_all(images):
    level = images.reshape(60, -1) / 255
    expected = np.where(level > 0.21, 5 - 4 * (level - 0.21) / 0.79, np.inf)
    assert_allclose(encode(ImageEncoder(threshold=0.21), images), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: 255 - x,
        lambda x: x.astype(np.float32),
        lambda x: x / 255,
        lambda x: x * 1e-9 - 3e-7,
        lambda x: x.astype(np.uint16) * 257,
        lambda x: x[..., None],
        lambda x: x[:, None],
        np.asfortranarray,
    ],
)
def test_type_scale_polarity_and_order_do_not_change_the_spikes(images, change):
    assert_allclose(encode(ImageEncoder(), change(images)), encode(ImageEncoder(), images), 1e-5)


@pytest.mark.parametrize("rows", [slice(1), slice(8), slice(None)])
def test_hot_pixels_do_not_set_the_scale(images, rows):
    wild = images.astype(float)
    wild[rows, 5, 5] = 1e9
    assert_array_equal(encode(ImageEncoder(), wild), encode(ImageEncoder(), images))


def test_photographs_get_a_plane_for_each_colour_and_polarity():
    photos = np.random.default_rng(0).integers(256, size=(20, 9, 9, 3), dtype=np.uint8)
    assert fit(ImageEncoder(), photos).layout.depth == 6
    channels_first = photos.transpose(0, 3, 1, 2)
    assert_array_equal(encode(ImageEncoder(), channels_first), encode(ImageEncoder(), photos))


def test_large_images_are_averaged_down_and_that_is_counted(images):
    large = images.repeat(3, axis=1).repeat(3, axis=2)[:, :-1, :-2]
    assert_array_equal(encode(ImageEncoder(max_side=12), large), encode(ImageEncoder(), images))
    assert fit(ImageEncoder(max_side=12), large).worst_case.macs == 29 * 34


@pytest.mark.parametrize(("trained", "given"), [(1, 1 / 255), (1 / 255, 1), (1 / 16, 1 / 255)])
def test_pixels_on_another_scale_are_refused(images, trained, given):
    code, other = fit(ImageEncoder(), images * trained), images * given
    with pytest.raises(InputError, match="Scale them"):
        code.check_range(other, other.min(), other.max())


def test_a_rare_bright_image_that_training_saw_is_not_refused(images):
    faint = np.vstack([images // 25, images[:1]])
    code = fit(ImageEncoder(), faint)
    code.check_range(faint[-1:], 0, 255)
    assert code.pixels.scales[0, 1] == 10


def test_each_channel_has_its_own_scale(images):
    z = encode(ImageEncoder(), np.stack([images / 255, images * 1000.0], axis=-1))
    assert_allclose(z, np.tile(encode(ImageEncoder(), images), 2), rtol=1e-5)


def test_a_rare_polarity_keeps_its_plane(images):
    grey = 100 + images // 2
    grey[::2, 0, 0] = 0
    assert fit(ImageEncoder(), grey).layout.depth == 2


def test_a_thin_image_keeps_its_short_side():
    assert fit(ImageEncoder(), np.zeros((5, 2, 480))).pixels.shape == (1, 2, 48)


def test_a_warp_of_no_strength_changes_nothing_but_may_mirror(images):
    planes, rng = images[:, None], np.random.default_rng(0)
    assert_allclose(Warp(0)(planes.copy(), rng), planes.astype(int), atol=1)
    warped = Warp(0, mirror=True)(planes.copy(), rng).astype(int)
    same, flipped = (abs(warped - x).max(axis=(1, 2, 3)) <= 1 for x in (planes, planes[..., ::-1]))
    assert (same ^ flipped).all()
    assert 15 < flipped.sum() < 45


def test_a_warp_moves_a_blob_a_little_and_all_channels_alike():
    blobs = np.zeros((300, 2, 28, 28), np.uint8)
    blobs[:, :, 12:16, 12:16] = 200
    warped = Warp(1)(blobs, np.random.default_rng(0))
    assert_array_equal(warped[:, 0], warped[:, 1])
    for profiles in warped[:, 0].sum(axis=1), warped[:, 0].sum(axis=2):
        centres = profiles @ np.arange(28) / profiles.sum(axis=1)
        assert centres.mean() == pytest.approx(13.5, abs=0.3)
        assert 0.8 < centres.std() < 1.8


def test_a_value_fires_the_fields_on_either_side():
    code = fit(TableEncoder(), np.array([[0.0], [10], [20]]))
    z = code.encode(np.array([[0], [5], [19], [1e300], [-7]])).z
    inf = np.inf
    expected = [[1, inf, inf], [3.5, 3.5, inf], [inf, inf, 1.5], [inf, inf, 1], [1, inf, inf]]
    assert_allclose(z, expected, rtol=1e-6)


def test_constant_columns_and_usual_values_cost_no_spikes():
    X = np.c_[np.ones(10), [0] * 8 + [1] * 2]
    assert_array_equal(encode(TableEncoder(), X), np.c_[[np.inf] * 8 + [1] * 2])


def test_values_at_the_ends_of_float64_are_encoded():
    assert_array_equal(
        encode(TableEncoder(), np.c_[[-1.7e308, 1.7e308]]), [[1, np.inf], [np.inf, 1]]
    )
