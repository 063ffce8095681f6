"""The stored model: its names, its versions, and what damage does."""

import copy

import numpy as np
import pytest

from tests.support.api import HABITS, model_of, urls_for
from tests.support.views import window_of
from visitprofiles import archive
from visitprofiles.model import Model, storage, train
from visitprofiles.profiles import Profile
from visitprofiles.settings import Settings


@pytest.fixture(scope="module")
def model():
    return model_of(HABITS * 25, hierarchy="learned")


@pytest.fixture(scope="module")
def stored(model):
    """The fields, with those of the profiles among them, and the arrays."""
    _, fields, arrays = archive.unpack(model.to_bytes(), "model", 99)
    fields["profiles"] = archive.unpack(arrays.pop("profiles").tobytes(), "model", 1).fields
    return fields, arrays


def packed(fields, arrays):
    nested = np.frombuffer(archive.pack(1, fields.get("profiles", {}), {}), np.uint8)
    outer = {name: value for name, value in fields.items() if name != "profiles"}
    return archive.pack(len(storage.UPGRADES) + 1, outer, arrays | {"profiles": nested})


def at(fields, path):
    for step in path:
        fields = fields[step]
    return fields


def assert_damaged(data, match=None):
    with pytest.raises(archive.DamagedError, match=match):
        Model.from_bytes(data)


def test_storing_what_was_loaded_gives_the_same_bytes(model, stored):
    assert Model.from_bytes(packed(*stored)).to_bytes() == model.to_bytes()


@pytest.mark.parametrize("paths", [[], [["/alone"]], [["/"]] * 10])
def test_a_model_of_next_to_nothing_is_whole(paths):
    first = Model.from_bytes(model_of(paths).to_bytes())
    second = train(window_of([]), first, Settings(), now_ms=0)
    assert Model.from_bytes(second.to_bytes()).profiles == second.profiles


MEMORY = ("profiles", "memory")


@pytest.mark.parametrize(
    "path",
    [
        (),
        ("profiles",),
        ("profiles", "history"),
        ("profiles", "history", "snapshots", 0),
        ("profiles", "message", "profiles", 0),
        MEMORY,
        *((*MEMORY, name) for name in ("served", "hierarchy", "register", "held_out_test")),
        (*MEMORY, "register", "present", 0),
    ],
)
def test_every_missing_field_is_an_error_that_names_it(stored, path):
    optional = {name for name, it in Profile.model_fields.items() if not it.is_required()}
    for name in at(stored[0], path).keys() - optional:
        fields = copy.deepcopy(stored[0])
        del at(fields, path)[name]
        assert_damaged(packed(fields, stored[1]), name)


def test_unknown_fields_and_arrays_are_ignored(model, stored):
    fields = copy.deepcopy(stored[0])
    fields["later"] = at(fields, MEMORY)["later"] = 1
    loaded = Model.from_bytes(packed(fields, stored[1] | {"later": np.ones(3)}))
    assert loaded.profiles == model.profiles


def test_every_array_must_be_there_with_its_type_and_shape(stored):
    fields, arrays = stored
    for name, array in arrays.items():
        assert_damaged(packed(fields, {k: v for k, v in arrays.items() if k != name}), name)
        longer = np.concatenate([array, np.zeros((1, *array.shape[1:]), array.dtype)])
        for other in (longer, array[None], array.astype(np.int8)):
            assert_damaged(packed(fields, arrays | {name: other}))


@pytest.mark.parametrize(
    ("name", "position", "value"),
    [
        ("row_pages", 0, 10**6),
        ("row_pages", 0, -1),
        ("row_starts", 0, -5),
        ("row_starts", 1, 10**6),
        ("row_starts", -1, 10**6),
        ("row_keys", -1, 0),
        ("row_keys", -1, 2**62),
        ("row_keys", 0, -1),
        ("row_chances", 0, -1),
        ("page_hashes", 0, 2**63 - 1),
        ("coefficients", 0, np.nan),
    ],
)
def test_a_number_out_of_range_never_reaches_a_kernel(stored, name, position, value):
    fields, arrays = copy.deepcopy(stored)
    arrays[name][position] = value
    assert_damaged(packed(fields, arrays), name)


def test_a_count_of_an_unlisted_page_is_damage(stored):
    fields, arrays = stored
    counts = {"count_keys": np.array([5000]), "count_values": np.ones(1, np.float32)}
    assert_damaged(packed(fields, arrays | counts), "count_keys")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("served", "groups", 0), -1),
        (("served", "groups", 0), 10**6),
        (("served", "groups"), []),
        (("served", "medoids", 0), []),
        (("served", "n_profiles"), 0),
        (("register", "next_id"), 1),
        (("register", "present"), []),
        (("hierarchy", "groups", "/a"), ["x", "y"]),
        (("fuzzifier",), 0),
    ],
)
def test_profiles_that_contradict_themselves_are_damage(stored, path, value):
    fields = copy.deepcopy(stored[0])
    at(fields, (*MEMORY, *path[:-1]))[path[-1]] = value
    assert_damaged(packed(fields, stored[1]))


def test_cut_or_flipped_bytes_are_damage_unless_they_change_nothing(model):
    data, rng = model.to_bytes(), np.random.default_rng(0)
    for size in (0, 1, len(data) - 1, *rng.integers(len(data), size=30)):
        assert_damaged(data[:size])
    # The two ends hold most of the container's own headers.
    for position in [*range(0, 200, 2), *range(-400, 0, 3), *rng.integers(len(data), size=100)]:
        flipped = bytearray(data)
        flipped[position] ^= 1 << rng.integers(8)
        try:
            loaded = Model.from_bytes(bytes(flipped))
        except archive.DamagedError:
            continue
        assert loaded.to_bytes() == data


@pytest.mark.parametrize("version", [0, -1, "1", None])
def test_a_version_that_no_release_writes_is_damage(version):
    assert_damaged(archive.pack(version, {}, {}))


def test_a_newer_format_is_refused():
    with pytest.raises(archive.NewerFormatError):
        Model.from_bytes(archive.pack(len(storage.UPGRADES) + 2, {}, {}))


def test_each_model_passes_through_the_upgrades_after_its_version(model, monkeypatch):
    def double(fields, arrays):
        fields["profiles"]["memory"]["fits"] *= 2

    earlier = model.to_bytes()
    monkeypatch.setattr(storage, "UPGRADES", [*storage.UPGRADES, double, double])
    assert Model.from_bytes(earlier).profiles.warm_start.fits == 4
    assert Model.from_bytes(model.to_bytes()).profiles.warm_start.fits == 1


def test_a_model_of_version_1_keeps_its_pages_but_not_its_private_links(stored):
    fields, arrays = copy.deepcopy(stored)
    names = {"/blog/roadmap": "/to/jane%40example.com", "/blog/launch": f"/view/{'ab12' * 8}"}
    names["/docs/deploy"] = f"/docs/{'ab12' * 8}"
    fields["urls"] = [names.get(url, url) for url in fields["urls"]]
    fields["profiles"]["history"]["labels"]["1"] = "/to/jane%40example.com + /docs/*"
    arrays["remembered_sessions"] = arrays["page_sessions"]
    _, fields, arrays = archive.unpack(packed(fields, arrays), "model", 99)
    upgraded = Model.from_bytes(archive.pack(1, fields, arrays))
    expected = {names.get(page, page) for habit in HABITS[:5] for page in habit} - {"/", "/cart"}
    for model in (upgraded, train(window_of([]), upgraded, Settings(), now_ms=0)):
        assert set(urls_for(model, [])) == expected
        assert "jane" not in model.profiles.history.model_dump_json()
