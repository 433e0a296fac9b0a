import datetime
import shutil

import pytest

from colonnade_common.certificates import Authority, fingerprint_of
from colonnade_common.models import SPECS
from deployment.sites import CLIENTS, ROWS, UNSHARED


def lines(said, level):
    return [line for line in said.splitlines() if line.split()[:1] == [level]]


def install(sites, party, credentials):
    for name, pem in ("authority", credentials.authority), ("certificate", credentials.chain), ("key", credentials.key):
        (sites.folder / party / "keys" / f"{name}.pem").write_bytes(pem)


@pytest.mark.slow
def test_sound_sites_pass_and_no_job_starts(running, command):
    running.processes["helper"].await_line("Listening")
    running.edit("lab", {"helper.fingerprint": fingerprint_of(running.keys("helper").certificate)})
    sessions = running.processes["helper"].log.count("opened")
    for party in "server", "helper", "lab":
        status, said = command("check", running.file(party))
        assert status == 0 and said.startswith(party), said
    assert f"lab.csv has {ROWS + UNSHARED} rows and 6 usable columns" in said and "It is the pinned one" in said
    assert "That is usual between jobs" in lines(said, "warning")[0]
    assert running.processes["helper"].log.count("opened") == sessions


def test_faults_in_settings_data_certificates_and_reachability_come_at_once(sites, command):
    sites.provision()
    sites.edit("lab", {"clients.lab.policy.min_row": 5, "network.reply_seconds": -1, "clients.lab.predict_data": None})
    with (sites.folder / "lab" / "lab.csv").open("a") as table:
        table.write("1,2,3,4,5,6,P7\n")
    install(sites, "lab", sites.keys("bank"))

    status, said = command("check", sites.file("lab"))
    expected = ["Did you mean min_rows", "reply_seconds", "repeated value", "not lab.client.colonnade", "reach helper"]
    assert status == 2 and len(lines(said, "fault")) == len(expected), said
    assert all(text in line for text, line in zip(expected, lines(said, "fault"), strict=True)), said
    assert "can learn" not in said


def test_a_label_with_an_empty_name_is_looked_for_as_in_a_job(tmp_path, command):
    (tmp_path / "server.csv").write_text("id,ill\na,0\nb,1\n")
    (tmp_path / "job.toml").write_text('[server]\ndata = "server.csv"\nid = "id"\nlabel = ""\n[clients.lab]\n')
    status, said = command("check", tmp_path / "job.toml")
    assert status == 2 and any('server.csv has no column ""' in line for line in lines(said, "fault")), said


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('linear.terms = ["log(agee)", "lab.hdl"]', '"agee" is not among the columns that server brings'),
        ('linear.terms = ["id:lab.hdl"]', '"id" is not among'),
        ("job.where = \"sex == 'x' or lab.hdl > 1\"", 'sex has no common level "x"'),
        ('job.by = "age"', "more than 20 values"),
        ('linear.terms = ["log(age) * sex", "sex:lab.hdl"]', None),
    ],
)
def test_the_servers_own_names_in_terms_and_conditions_are_checked(tmp_path, command, setting, words):
    rows = (f"P{row},{row % 2},{20 + row / 2},{'fm'[row % 3 == 0]}" for row in range(90))
    (tmp_path / "server.csv").write_text("\n".join(["id,ill,age,sex", *rows]))
    server = '[server]\ndata = "server.csv"\nid = "id"\nlabel = "ill"\n'
    lab = '[clients.lab]\ndata = "server.csv"\nid = "id"\n'
    (tmp_path / "job.toml").write_text(f'job.model = "linear"\n{setting}\n{server}{lab}')
    faults = lines(command("check", tmp_path / "job.toml")[1], "fault")
    assert len(faults) == bool(words) and all(words in line for line in faults), faults


def test_the_servers_plan_and_labels_are_checked(sites, command):
    sites.provision({"job.model": "trees", "helper.enabled": False, "server.label": "il"})
    status, said = command("check", sites.file("server"))
    assert status == 2 and "needs a helper" in lines(said, "fault")[0] and '"il"' in lines(said, "fault")[1]


@pytest.mark.parametrize(
    ("days", "authority_days", "status", "text"),
    [
        (31, 99, 0, "no faults and no warnings"),
        (29, 99, 0, "this party's certificate expires on"),
        (60, 29, 0, "the certificate of the authority"),
        (-1, 99, 2, "expired on"),
    ],
)
def test_a_certificate_near_its_end_is_reported(sites, command, days, authority_days, status, text):
    install(sites.provision(), "helper", Authority.create(days=authority_days).issue("helper.colonnade", days=days))
    found, said = command("check", sites.file("helper"))
    assert found == status and text in said


def test_a_party_that_the_helper_does_not_trust_is_told_so(running, command, tmp_path):
    running.processes["helper"].await_line("Listening")
    shutil.copytree(running.folder / "lab", tmp_path / "lab", ignore=shutil.ignore_patterns("out"))
    foreign = Authority.create(days=99).issue("lab.client.colonnade", days=99)
    (tmp_path / "lab/keys/certificate.pem").write_bytes(foreign.chain)
    (tmp_path / "lab/keys/key.pem").write_bytes(foreign.key)
    status, said = command("check", tmp_path / "lab" / "federation.toml")
    assert status == 2 and "trusts this party's certificate" in lines(said, "fault")[0]
    assert "no authority in" in lines(said, "warning")[0]


def test_what_others_can_learn_follows_the_policy(sites, command):
    default = command("check", sites.provision().file("lab"))[1]
    for spec in SPECS.values():
        listed = "; ".join(o.words for o in spec.opens if o.to != "client").replace("its own", "the server's own")
        assert f"show the server only {listed}." in default
    assert "Open split networks cannot be trained here. One that release 0.1.0 trained still scores" in default
    assert "Open trees cannot be trained here" in default and "The promise does not hold here" in default
    assert "no end date" in default

    policy = {"models": ["splitnn"], "max_width": 4, "min_match": 0.1, "expires": datetime.date(2020, 1, 31)}
    sites.edit("lab", {"clients.lab.policy": {**policy, "allow_open": True}, "clients.lab.exclude": ["lab_0"]})
    strict = command("check", sites.file("lab"))[1]
    for text in "Sealed trees are refused", "up to 4 numbers", "under 10% of", '"lab_0"', "ended on 2020-01-31":
        assert text in strict
    assert "Open split networks show the server an embedding of every row, from which it can rebuild nearly" in strict

    sites.edit("lab", {"clients.lab.policy": {"max_bin_epsilon": 2}})
    defended = command("check", sites.file("lab"))[1]
    for text in "linear models are refused", "split networks are refused", "selection is refused", "is at most 2":
        assert text in defended


def test_with_no_helper_check_allows_trees_on_randomised_bins_and_nothing_sealed(sites, command):
    job = {"job.model": "trees", "job.protection": "open", "helper.enabled": False}
    for client in CLIENTS:
        job |= {f"clients.{client}.privacy.bin_epsilon": 2, f"clients.{client}.policy.max_bin_epsilon": 2}
    status, said = command("check", sites.provision(job).file("lab"))
    assert status == 0 and "Open trees show the server every row's bin" in said and "Sealed trees are refused" in said
    assert "The helper learns" not in said
    status, said = command("check", sites.file("server"))
    assert status == 0 and "This job is open. Each client learns the total gain of each of its own columns." in said


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["job.model=linear"], "sealed. Each client learns only each decision to stop or go on; the coefficients of"),
        (["job.protection=open"], "open. Each client learns a gradient for every training row, which gives it nearly"),
        (["job.protection=open", "splitnn.frozen=true"], "Nothing returns to the clients"),
    ],
)
def test_the_server_is_told_what_its_job_opens_to_the_clients(sites, command, settings, words):
    assert words in command("check", sites.provision().file("server"), *(f"--set={each}" for each in settings))[1]


def test_a_trials_file_needs_no_keys_or_addresses(command, tmp_path):
    command("demo", "--out", tmp_path, "--files-only")
    status, said = command("check", tmp_path / "federation.toml", "--set", "job.model=trees")
    assert status == 0 and "no faults and no warnings" in said
    status, said = command("check", tmp_path / "federation.toml", "--set", "trees.depth=2")
    assert status == 0 and "trees.depth has no effect" in lines(said, "warning")[0] and "1 warning" in said
    status, said = command("check", tmp_path / "federation.toml", "--name", "cytology")
    assert status == 2 and "address is not set" in said and "colonnade keys" in said
