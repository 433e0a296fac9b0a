"""The promise, and what the server's file would propose."""

from colonnade_common.config.links import SERVER
from colonnade_common.federation.schema import Federation
from colonnade_common.jobs.terms import Terms
from colonnade_common.jobs.wording import Text, in_words
from colonnade_server.labels.table import LabelledTable
from colonnade_server.studies.proposing import to_train

PROMISE = (
    "Nothing runs at a site that it has not approved.",
    "Training opens nothing about a row. It opens a few rounded figures, and no party can learn more from them than "
    "the bits that were approved.",
    "A client does not learn which of its people are in the cohort.",
    "Scoring is about a named person. So the site approves it model by model, sees who was scored, and limits how "
    "many IDs may be tried.",
    "This assumes an unmodified program, and a helper that colludes with nobody. The server still learns which of its "
    "own rows are matched. A bound in bits stops copying, but not a party that spends its bits on a few people.",
)


def proposed(config: Federation, labelled: LabelledTable) -> tuple[str, Text] | None:
    """Return the study's name and its terms, but for what each site adds of its own table."""
    proposal = next(iter(to_train(config, labelled, digests=False).values()), None)
    if not (proposal and proposal.training):  # the job has a fault
        return None
    who = config.certificate_name(SERVER)
    return proposal.name, in_words(Terms.of(proposal, proposal.training, asked_by=who, model_job="", standing=None))
