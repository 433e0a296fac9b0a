"""Linking in one process, on a made-up register whose truth is known."""

import secrets

import numpy as np
import polars as pl
import pytest
from scipy.stats import chisquare

from benchmarks.register import LINK, extract, fields_of, judged, linked, people, two_sites
from colonnade_common.alignment.linkage.scheme import KEY_TAG_BYTES, Key, Scheme


@pytest.fixture(scope="module")
def sites():
    return two_sites(4000, seed=20)


@pytest.fixture(scope="module")
def links(sites):
    return linked(*sites)[0]


def test_families_are_linked_precisely_and_the_false_links_are_foreseen(sites, links):
    quality = judged(*sites, links.positions)
    assert quality.precision >= 0.995 and quality.f1 >= 0.98
    assert links.expected_false >= quality.false / 3
    found = links.positions[links.positions >= 0]
    assert len(set(found)) == len(found) and links.ambiguous > 0


def test_the_same_tables_give_the_same_links_under_another_secret(sites, links):
    assert linked(*sites)[0].positions.tolist() == links.positions.tolist()


def test_each_usual_change_is_allowed_for_and_no_relative_is_taken_for_the_person(sites):
    same = {
        "Jürgen Müller 1961-03-04 20095": "JUERGEN MUELLER 1961-03-04 20095",
        "Olga Petrova 1972-05-06 20144": "Petrova Olga 1972-05-06 20144",
        "Tom Baker 1955-02-11 20251": "Tom Baker 1955-11-02 20251",
        "Eva Lind 1980-07-19 20357": "Eva Strom 1980-07-19 20357",
        "Ian Frost 1949-09-23 20457": "Ian Frost 1949-09-23 71032",
        "Kim Novak 1900-01-01 20535": "Kim Novak 1966-08-30 20535",
    }
    relatives = {
        "Lena Vogt 1999-04-17 21029": "Marie Vogt 1999-04-17 21029",
        "Karl Brandt 1950-06-21 21107": "Karl Brandt 1983-10-14 21107",
        "Hans Ebert 1958-01-25 21218": "Ute Ebert 1960-12-13 21218",
        "Ali Kaya 1900-01-01 21335": "Zeynep Kaya 1900-01-01 21335",
    }
    cases = same | relatives
    ours, theirs = (
        pl.concat([pl.DataFrame([row.split() for row in rows], list(LINK), orient="row"), table.select(*LINK)])
        for rows, table in zip((cases, cases.values()), sites, strict=True)
    )
    assert linked(ours, theirs)[0].positions[: len(cases)].tolist() == [*range(len(same)), *[-1] * len(relatives)]


def test_a_row_that_fits_two_rows_equally_is_left_out(sites):
    ours, theirs = (table.select(*LINK) for table in sites)
    one = pl.DataFrame([["Ann", "Quist", "1970-03-21", "30159"]], list(LINK), orient="row")
    rivals = [one.with_columns(first_name=pl.lit(name)) for name in ("Anne", "Anna")]
    assert linked(pl.concat([one, ours]), pl.concat([rivals[0], theirs]))[0].positions[0] == 0
    assert linked(pl.concat([one, ours]), pl.concat([*rivals, theirs]))[0].positions[0] == -1


@pytest.mark.parametrize("rows", [1, 2])
def test_tiny_tables_with_blank_fields_give_no_links(sites, rows):
    ours, theirs = (table.head(rows).with_columns(birth_date=None) for table in sites)
    assert linked(ours, theirs)[0].positions.tolist() == [-1] * rows


def test_tables_of_different_people_give_no_links():
    assert (linked(*(extract(people(1500, seed), 1500, seed) for seed in (1, 2)))[0].positions < 0).all()


@pytest.mark.parametrize("at_server", [True, False])
def test_no_tag_repeats_and_the_length_depends_only_on_the_number_of_rows(sites, at_server):
    varied = sites[0].head(1500)
    tables = varied, varied[[0] * 1500], varied.with_columns(first_name=None, birth_date=None), varied[[0, 1] * 750]
    shapes, secret = set(), secrets.token_bytes(32)
    for table in tables:
        fields, _ = fields_of(table, LINK, at_server=at_server)
        sent = [fields.tags(key, secret, np.append(np.arange(1500), [-1] * 100)) for key in fields.scheme.keys]
        shapes.add((*(tags.shape for tags in sent), fields.chance().flat().shape))
        keys = np.vstack([tags[:, :KEY_TAG_BYTES] for tags in sent])
        assert len(np.unique(keys.view(np.uint64))) == len(keys)
        # The short tags repeat as often as random bytes would, even where all rows are alike.
        columns = np.hstack([tags[:, KEY_TAG_BYTES:] for tags in sent]).T
        assert chisquare([np.bincount(column, minlength=251) for column in columns], axis=1).pvalue.min() > 1e-12
    assert len(shapes) == 1


def test_online_lookups_that_share_a_key_show_only_which_of_their_fields_are_equal(sites):
    """If the bytes under one key were on a line, their ratios would be those of the public hashes under any secret."""
    table, key = (
        sites[0].head(300).with_columns(postcode=pl.lit("20095"), last_name=pl.lit("Lind")),
        Key(("last_name", "postcode")),
    )
    fields, rows = fields_of(table, LINK, at_server=True)
    initials = table["first_name"].str.slice(0, 1).to_numpy()[rows]
    _, distinct, kinds = np.unique(initials, return_index=True, return_inverse=True)
    secrets_, seen = [bytes([number]) * 32 for number in range(2)], []
    for secret in secrets_:
        sent = fields.tags(key, secret, np.arange(300), online=True)[:, KEY_TAG_BYTES + 5].astype(int)
        assert (sent == sent[distinct][kinds]).all()
        seen.append(sent[distinct] - sent[distinct[0]])
    on_one_line = (seen[0] * seen[1][1] - seen[1] * seen[0][1]) % 251 == 0
    assert len(distinct) > 15 and on_one_line.sum() <= 4
    # A client's row still compares with them.
    client = fields_of(table[int(rows[0])], LINK, at_server=False)[0].tags(key, secret, np.arange(1), online=True)
    assert (
        client[0, : KEY_TAG_BYTES + 7].tolist()
        == fields.tags(key, secret, np.arange(1), online=True)[0, : KEY_TAG_BYTES + 7].tolist()
    )


@pytest.mark.parametrize("roles", [["number", "town"], [*LINK, "sex"], [*LINK, "number", "a", "b", "c"]])
def test_no_key_is_of_one_field_and_a_row_stays_under_its_limit(roles):
    scheme = Scheme(roles)
    assert all(len({*key.exact, *key.loose} - {"sex"}) + 2 * key.either_name >= 2 for key in scheme.keys)
    assert 0 < sum(map(scheme.width, scheme.keys)) <= 1500


@pytest.mark.parametrize(
    ("name", "more", "f1"), [("febrl4half", [], 0.985), ("hist", [], 0.88), ("hist", ["place", "job"], 0.935)]
)
def test_public_pairs(shared_data, name, more, f1):
    tables = [pl.read_csv(shared_data / "linkage" / f"{name}_{side}.csv.gz", infer_schema=False) for side in "ab"]
    link = dict(zip([*LINK, *more], ["first", "last", "dob", "post", *more], strict=True))
    quality = judged(*tables, linked(*tables, link)[0].positions)
    assert quality.f1 >= f1 and quality.precision >= 0.995
