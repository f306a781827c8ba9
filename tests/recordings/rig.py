"""The rig's proxy with the recorder or the replayer loaded."""

from llm_projector.cli.record import SCRIPTS
from llm_projector.recording import har
from tests.support.proxy import ROOT, Proxy

RECORDINGS = ROOT / "recordings"


def recording_proxy(path, config="", *arguments, **options):
    return Proxy(config, "-s", SCRIPTS / "recorder.py", "--set", f"projector_record={path}", *arguments, **options)


def replaying_proxy(*paths):
    return Proxy("", "-s", SCRIPTS / "replayer.py", *(f"--set=projector_replay={path}" for path in paths))


def relabelled(recorded, destination, **labels):
    """A copy of a recording with another `source` or `comment`."""
    writer = har.Writer(destination, **labels)
    for entry in har.read(recorded).entries:
        writer.add(entry)
    writer.close()
