import signal
import sys

from deployment.sites import Sites, scores, summary

JOB = {"job.model": "linear", "job.checkpoint_seconds": 0, "select.alpha": 0.5}
# The command line, in a process that is killed once the clients have written a fifth checkpoint and it has not.
DOOMED = """
import signal
from colonnade.main import main
from colonnade_common.storage.checkpoints import CheckpointStore

write = CheckpointStore.write
CheckpointStore.write = lambda self, *what: signal.raise_signal(signal.SIGKILL) if what[1] == 5 else write(self, *what)
main()
"""


def test_a_killed_server_resumes_to_the_very_same_predictions(tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    with Sites(tmp_path) as sites:
        sites.provision(JOB).start_services()
        doomed = sites.spawn([sys.executable, "-c", DOOMED, "server", sites.file("server"), "--out", cut], "doomed")
        assert doomed.wait() == -signal.SIGKILL
        assert sites.start_server(cut, None, "--resume").wait() == 0
        sites.start_server(whole).wait()

        assert scores(cut).equals(scores(whole))
        assert summary(cut)["curve"] == summary(whole)["curve"]
        sent = [
            sum(f["messages"] for f in summary(job)["wire"]["links"] if f["phase"] == "train") for job in (cut, whole)
        ]
        assert sent[0] < sent[1]  # it went on, and did not start again
