"""What a study is charged when its programs run again, or side by side."""

from types import SimpleNamespace

import pytest

from colonnade_client.site.bits import BitLimit
from colonnade_common.errors import PolicyError
from colonnade_common.federation.policy import Policy
from colonnade_common.jobs.account import Account, shown_to_others
from colonnade_common.jobs.register import Register
from colonnade_common.programs.fit import Fit
from colonnade_common.storage.ledger import Ledger

COEFFICIENT, CAUSE = 15, 2


class Book(SimpleNamespace):
    show_owners, bits_approved, decisions_approved = False, 1e6, 1e6

    @property
    def record(self):
        return self.register.study("ill")

    @property
    def bits_used(self):
        return shown_to_others("lab", self.record.bits_used)

    def is_spent(self, part):
        return f"{self.digest}/{part}" in self.record.spent

    def spend(self, part, bits):
        self.register.spend("ill", job="", digest=f"{self.digest}/{part}", bits=bits)


@pytest.fixture
def register(tmp_path):
    return Register(Ledger(tmp_path / "ledger.jsonl"))


def fit(*published):
    widths = {"server": 4, "lab": 4, "bank": 4}
    shapes = {"groups": [[party] for party in widths], "columns": widths, "widths": widths, "train": 100, "people": 100}
    figures = {"shown": ["server"], "published": list(published), "left_out": {"loss": ""}}
    return Fit(model="linear", settings={}, task="binary", outputs=1, **shapes, **figures)


def charged(book, plan):
    before, account = book.bits_used, Account(book, {})
    account.settle(plan, account.spend(plan), {})
    return book.bits_used - before


def test_a_repeat_pays_for_each_clients_figures_that_it_adds(register):
    book, each = Book(register=register, digest="same"), 4 * (COEFFICIENT + CAUSE)
    plans = fit(), fit(), fit("lab"), fit("bank"), fit("lab", "bank")
    assert [charged(book, plan) for plan in plans] == [5 * COEFFICIENT, 0, each, each, 0]


def test_what_an_earlier_run_paid_for_is_not_given_back_to_a_later_one(register):
    book = Book(register=register, digest="same")
    charged(book, fit())
    account, plan = Account(book, {}), fit("lab")
    account.settle(plan, account.spend(plan), {("server", "coefficients"): 5 * COEFFICIENT})
    assert book.bits_used == 9 * COEFFICIENT + 4 * CAUSE


def test_jobs_that_run_side_by_side_share_one_limit(register):
    first, second = (BitLimit("lab", Policy(max_bits_per_row=1), Book(register=register, digest=job)) for job in "ab")
    first.check(fit(), None)
    first.account.spend(fit())
    with pytest.raises(PolicyError, match=r"refuses to show 75 more bits\. For this study, lab has 25 of its 100"):
        second.check(fit(), None)


def test_a_promised_program_counts_until_it_is_spent_and_a_repeat_of_both_is_free(register):
    def account():
        return Account(Book(register=register, digest="same"), {})

    first, one = account(), account().cost([fit()])["lab"]
    first.promise(fit())
    assert first.cost([fit()])["lab"] == 2 * one > 0
    first.spend(fit())
    assert first.cost([fit()])["lab"] == one
    first.spend(fit())
    (again := account()).promise(fit())
    assert again.cost([fit()])["lab"] == 0
